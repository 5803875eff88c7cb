"""Renders image, video and blurred backgrounds, as planes with the layout of the frame's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np

from rmvit.compositing.color_estimation import extrapolate_colors
from rmvit.compositing.matte import Matte
from rmvit.core.frame import Frame, Planes
from rmvit.core.geometry import Size, scale_size
from rmvit.core.resize import resize_and_merge_planes, resize_image

# The second argument is the edited uint8 alpha at the network's size.
type BackgroundRenderer = Callable[[Matte, np.ndarray], Planes]

TIMESTAMP_TOLERANCE = Fraction(1, 500)  # seconds: two timestamps, each rounded to milliseconds
FULL_ALPHA = np.float32(255)
BLUR_SIGMA_PIXELS = 2.0  # a blur is computed at the scale that gives it this sigma


def _split_and_resize(colors: np.ndarray, reference: Frame) -> Planes:
    """Convert a three-channel image of any size to planes with the layout of `reference`."""
    images = (colors,) if reference.color_format.is_rgb else cv2.split(colors)
    return tuple(
        resize_image(image, Size.from_array(plane)).reshape(plane.shape)
        for image, plane in zip(images, reference.planes, strict=True)
    )


def create_black_planes(reference: Frame) -> Planes:
    """Return black planes with the layout and color format of `reference`."""
    black = reference.color_format.from_rgb_matrix[None, None, :, 3]
    return _split_and_resize(black.astype(reference.planes[0].dtype), reference)


def _crop_and_resize(plane: np.ndarray, image_size: Size, size: Size, output: Size) -> np.ndarray:
    """Center-crop a `plane` of an image to the aspect ratio of `size`, and resize to `output`."""
    side_pairs = list(zip(size, image_size, strict=True))
    scale = max(target / side for target, side in side_pairs)
    rows, columns = (
        slice(margin := int(length * (1 - target / (side * scale)) / 2), length - margin)
        for length, (target, side) in zip(plane.shape, side_pairs, strict=False)
    )
    return np.atleast_3d(resize_image(plane[rows, columns], output))


def resize_to_cover(image: Frame, reference: Frame) -> Planes:
    """Center-crop `image` to the aspect ratio of `reference`, and resize it to that frame's size.

    Both must have the same color format. Transparent pixels are composited over black.
    """

    def resize_like(plane: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _crop_and_resize(plane, image.size, reference.size, Size.from_array(target))

    planes = image.planes if image.alpha is None else scale_colors(image, image.alpha / FULL_ALPHA)
    return tuple(map(resize_like, planes, reference.planes))


def scale_colors(frame: Frame, gains: np.ndarray, divide: bool = False) -> Planes:
    """Premultiply the colors by float32 (height, width) `gains`, or `divide` them by it."""
    color_format, planes = frame.color_format, []
    for plane, black in zip(
        frame.planes, color_format.from_rgb_matrix[:, 3].tolist(), strict=False
    ):
        gain = resize_image(gains, Size.from_array(plane))[..., None]
        gain = 1 / gain.clip(1 / 255) if divide else gain
        values = (plane - np.float32(black)) * gain + (black + 0.5)
        planes.append(values.clip(0, 2**color_format.bit_depth - 1).astype(plane.dtype))
    return tuple(planes)


class FrameSampler:
    """Selects from `images`, whose timestamps must increase, the latest at each given time."""

    def __init__(self, images: Iterator[Frame]) -> None:
        self._images, self._is_started = images, False
        self._next_image: Frame | None = next(images)
        self.start_time = self._next_image.time

    def advance_to(self, time: Fraction) -> Frame | None:
        """Return the image displayed at `time`, or None if an earlier call has returned it."""
        image, max_time = None, time + TIMESTAMP_TOLERANCE
        while self._next_image and (self._next_image.time <= max_time or not self._is_started):
            image, self._next_image = self._next_image, next(self._images, None)
            self._is_started = True
        return image


class VideoRenderer:
    """A `BackgroundRenderer` of `images`, premultiplied. Their timestamps must increase."""

    def __init__(self, images: Iterator[Frame]) -> None:
        self._sampler = FrameSampler(images)
        self._planes: Planes = ()
        self.alpha: np.ndarray | None = None  # uint8 (height, width), of the last rendered image

    def __call__(self, matte: Matte, alpha: np.ndarray) -> Planes:
        if image := self._sampler.advance_to(matte.frame.time):
            self._planes, self.alpha = resize_to_cover(image, matte.frame), None
            if image.alpha is not None:
                size = matte.frame.size
                self.alpha = _crop_and_resize(image.alpha, image.size, size, size)[..., 0]
        return self._planes


def add_background_alpha(frame: Frame, background_alpha: np.ndarray) -> Frame:
    """Convert `frame`, composited over a premultiplied background, to straight alpha."""
    assert frame.alpha is not None
    alpha = cv2.bitwise_not(cv2.multiply(~frame.alpha, ~background_alpha, scale=1 / 255))
    planes = scale_colors(frame, alpha / FULL_ALPHA, divide=True)
    return replace(frame, planes=planes, alpha=alpha, subject_alpha=frame.alpha)


def create_blur_renderer(strength: float) -> BackgroundRenderer:
    """Render the original background, blurred by a sigma of `strength`% of the longer side."""

    def render_blur(matte: Matte, alpha: np.ndarray) -> Planes:
        sigma = strength / 100 * max(alpha.shape)
        scale = min(1.0, BLUR_SIGMA_PIXELS / sigma)
        size, colors, frame = Size.from_array(alpha), matte.downsampled.colors, matte.frame
        if frame.alpha is not None:  # the colors of transparent pixels must not become visible
            flattened = frame.replace_planes(resize_to_cover(frame, frame))
            colors = resize_and_merge_planes(flattened, size)
        image = extrapolate_colors(
            colors, alpha, "background", scale_size(size, scale), sigma * scale
        )
        # Bilinear upsampling alone would show grid artifacts, so the first 2x step is Gaussian.
        image = cv2.pyrUp(cv2.cvtColor(image, cv2.COLOR_RGBA2RGB))
        return _split_and_resize((image + 0.5).astype(colors.dtype), frame)

    return render_blur
