"""The reference downsampler. `model/resize.py` repeats its steps in torch."""

import cv2
import numpy as np

from rmvit.core.frame import DownsampledFrame, Frame
from rmvit.core.geometry import Size


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize bilinearly, at most halving per step: alias-free, and faster than `INTER_AREA`.

    Args:
        image: (height, width) or (height, width, channels), of any dtype that OpenCV resizes.
        size: Output size in pixels.

    Returns:
        `image` itself if it has that size; otherwise a new array, without a channel axis of 1.
    """
    while image.shape[:2] != size:
        height, width = (
            max(target, (side + 1) // 2) for target, side in zip(size, image.shape, strict=False)
        )
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return image


def resize_and_merge_planes(frame: Frame, size: Size) -> np.ndarray:
    """Return the planes as one (*size, 3) image, in the frame's dtype and color space."""
    planes = [resize_image(plane, size) for plane in frame.planes]
    return cv2.merge(planes) if len(planes) > 1 else planes[0]


def downsample_frame(frame: Frame, size: Size) -> DownsampledFrame:
    """Resize `frame` to the network's input `size`, in its own color space and as uint8 RGB."""
    rgb = colors = resize_and_merge_planes(frame, size)
    if frame.network_rgb is not None:
        rgb = resize_image(frame.network_rgb, size)
    elif not frame.color_format.is_rgb:
        rgb = cv2.transform(colors, frame.color_format.to_rgb_matrix)
        rgb = rgb if rgb.dtype == np.uint8 else cv2.convertScaleAbs(rgb)
    if frame.alpha is not None:  # the colors of transparent pixels must not affect the prediction
        opacity = resize_image(frame.alpha, size).astype(np.float32) / 255
        rgb = cv2.blendLinear(rgb, np.full_like(rgb, 127), opacity, 1 - opacity)
    return DownsampledFrame(colors, rgb)
