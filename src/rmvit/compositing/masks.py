"""Renders static and moving masks at the size and time of each frame."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import cv2
import numpy as np

from rmvit.compositing.backgrounds import FrameSampler
from rmvit.core.frame import Frame
from rmvit.core.resize import resize_image

type MaskRenderer = Callable[[Frame], np.ndarray]  # returns uint8 at the frame's size


def create_mask_renderer(images: Iterator[Frame], is_paired_by_index: bool = False) -> MaskRenderer:
    """Render the alpha of RGB `images` once any has transparency, and otherwise their luma.

    Args:
        images: The mask's frames. The first is aligned with the first frame that is rendered.
        is_paired_by_index: Whether to take one image per frame, ignoring timestamps.
    """
    sampler: FrameSampler | None = None
    mask: np.ndarray = np.empty(0, np.uint8)
    uses_alpha, time_offset = False, Fraction(0)

    def render_mask(frame: Frame) -> np.ndarray:
        nonlocal sampler, mask, uses_alpha, time_offset
        if sampler is None and not is_paired_by_index:
            sampler = FrameSampler(images)
            time_offset = sampler.start_time - frame.time
        if image := sampler.advance_to(frame.time + time_offset) if sampler else next(images):
            uses_alpha = uses_alpha or (image.alpha is not None and image.alpha.min() < 255)
            if not uses_alpha:
                mask = cv2.cvtColor(image.planes[0], cv2.COLOR_RGB2GRAY)
            else:
                mask = np.full(image.size, 255, np.uint8) if image.alpha is None else image.alpha
            mask = resize_image(mask, frame.size)
        return mask

    return render_mask
