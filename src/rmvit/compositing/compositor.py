"""Converts a matte to an output frame: edits alpha, corrects edge colors and blends."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from rmvit.compositing.backgrounds import (
    BackgroundRenderer,
    VideoRenderer,
    add_background_alpha,
    create_black_planes,
)
from rmvit.compositing.blender import Blender, BlendInputs
from rmvit.compositing.color_estimation import extrapolate_colors
from rmvit.compositing.despill import remove_spill
from rmvit.compositing.masks import MaskRenderer
from rmvit.compositing.matte import Matte
from rmvit.core.frame import Frame, Planes
from rmvit.core.geometry import Size, limit_size
from rmvit.core.options import CompositingOptions
from rmvit.core.resize import resize_image

MAX_COLOR_SIDE = 192  # pixels: the longer side at which edge colors are estimated


@dataclass
class Compositor:
    """Composites frames of one size and color format."""

    options: CompositingOptions
    blender: Blender  # the estimator's, which can read its device arrays
    render_background: BackgroundRenderer | None = None  # None: straight alpha, black at alpha 0
    render_keep_mask: MaskRenderer | None = None  # a lower bound of alpha
    render_drop_mask: MaskRenderer | None = None  # its complement is an upper bound
    with_background_alpha: bool = False  # False composites a transparent background over black
    _black_planes: Planes = field(default=(), init=False)

    def __call__(self, matte: Matte) -> Frame:
        """Return the output frame in host memory. Its `alpha` is set even with a background."""
        frame, blender = matte.frame, self.blender
        has_mask = self.render_keep_mask or self.render_drop_mask or frame.alpha is not None
        if matte.is_full_size or has_mask or self.options.choke or self.options.feather:
            alpha = self._edit_alpha(blender.upsample_alpha(matte), frame)
            small_alpha = resize_image(alpha, Size.from_array(matte.alpha))
            planes = blender.blend_planes(self._prepare_inputs(matte, small_alpha), alpha)
        else:
            inputs = self._prepare_inputs(matte, blender.download_alpha(matte.alpha))
            planes, alpha = blender.refine_and_blend(blender.fit_coefficients(matte), inputs)
        output, renderer = (
            replace(frame.replace_planes(planes), alpha=alpha),
            self.render_background,
        )
        if self.with_background_alpha and isinstance(renderer, VideoRenderer):
            opaque = np.full_like(alpha, 255)
            return add_background_alpha(
                output, opaque if renderer.alpha is None else renderer.alpha
            )
        return output

    def _prepare_inputs(self, matte: Matte, small_alpha: np.ndarray) -> BlendInputs:
        if self.render_background:
            background = self.render_background(matte, small_alpha)
        else:
            if not self._black_planes or self._black_planes[0].shape[:2] != matte.frame.size:
                self._black_planes = create_black_planes(matte.frame)
            background = self._black_planes
        matte = remove_spill(matte, small_alpha, self.options.despill)
        size = limit_size(Size.from_array(small_alpha), MAX_COLOR_SIDE)
        colors = resize_image(matte.downsampled.colors, size)
        return BlendInputs(
            source=matte.frame.device_planes or matte.frame.planes,
            background=background,
            foreground_colors=extrapolate_colors(colors, small_alpha, "foreground", size),
            background_colors=extrapolate_colors(colors, small_alpha, "background", size),
            max_value=np.float32(2**matte.frame.color_format.bit_depth - 1),
            is_straight=self.render_background is None,
        )

    def _edit_alpha(self, alpha: np.ndarray, frame: Frame) -> np.ndarray:
        if choke := self.options.choke:
            kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(choke) + 1,) * 2)
            alpha = (cv2.erode if choke > 0 else cv2.dilate)(alpha, kernel)
        if self.options.feather:
            alpha = cv2.GaussianBlur(alpha, (0, 0), self.options.feather)
        if self.render_keep_mask:
            alpha = np.maximum(alpha, self.render_keep_mask(frame))
        if self.render_drop_mask:
            alpha = np.minimum(alpha, ~self.render_drop_mask(frame))
        return alpha if frame.alpha is None else np.minimum(alpha, frame.alpha)
