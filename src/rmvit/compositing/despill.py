"""Removes the color spill of a green or blue screen from the foreground, preserving luma.

A color's *excess* is its value in the screen's channel minus the mean of the other two channels.
"""

from dataclasses import replace

import cv2
import numpy as np

from rmvit.compositing.color_estimation import extrapolate_colors
from rmvit.compositing.matte import Matte
from rmvit.core.frame import ColorFormat, Frame
from rmvit.core.geometry import Size, scale_size
from rmvit.core.options import DespillMode
from rmvit.core.resize import resize_and_merge_planes, resize_image

SCREEN_CHANNELS = {"green": 1, "blue": 2}
PURITY_RANGE = (0.36, 0.48)  # of the background color, over which `auto` ramps from 0 to 1
EDGE_WIDTH_FRACTION = 0.012  # of the frame's longer side: the band that `auto` corrects


def _detect_screen(rgb: np.ndarray, alpha: np.ndarray) -> tuple[int, float]:
    """Return the most likely screen channel, and the confidence, 0 to 1, that there is a screen."""
    background = rgb[::8, ::8][alpha[::8, ::8] < 12].astype(np.float32)
    if not len(background):
        return 1, 0.0
    red, green, blue = background.T
    rank = len(background) * 3 // 4  # the upper quartile: a screen may not fill the frame
    purities = [
        np.partition((screen - np.maximum(red, other)) / (screen + 16), rank)[rank]
        for screen, other in ((green, blue), (blue, green))
    ]
    return 1 + int(np.argmax(purities)), float(np.interp(max(purities), PURITY_RANGE, (0, 1)))


def _compute_excess(values: np.ndarray, color_format: ColorFormat, channel: int) -> np.ndarray:
    """Return the excess of float32 `values`. For YCbCr, the two chroma channels suffice."""
    weights = (1.5 * np.eye(3)[channel] - 0.5) @ color_format.to_rgb_matrix
    return cv2.transform(values, weights[None, 3 - values.shape[2] :])


def _limit_excess(frame: Frame, channel: int, max_excess: np.ndarray, strength: float) -> Frame:
    """Remove the fraction `strength` of each pixel's excess above `max_excess`."""
    color_format, start = frame.color_format, len(frame.planes) // 3  # skips a luma plane
    max_excess = resize_image(max_excess, Size.from_array(frame.planes[-1]))
    values = cv2.merge(frame.planes[start:]).astype(np.float32)
    spill = np.maximum(_compute_excess(values, color_format, channel) - max_excess, 0)
    rgb_direction = color_format.luma_weights[channel] - np.eye(3)[channel]
    direction = strength * color_format.from_rgb_matrix[start:, :3] @ rgb_direction
    values += cv2.merge([spill * float(component) for component in direction])
    result = np.clip(values + 0.5, 0, 2**color_format.bit_depth - 1).astype(frame.planes[0].dtype)
    planes = map(np.ascontiguousarray, np.dsplit(result, len(frame.planes) - start))
    return frame.replace_planes((*frame.planes[:start], *planes))


def _estimate_max_excess(matte: Matte, alpha: np.ndarray, channel: int) -> np.ndarray:
    """Return the excess of the nearby interior along the edge, and 255 (no limit) inside."""
    size, kernel_side = (
        Size.from_array(alpha),
        2 * round(EDGE_WIDTH_FRACTION * max(alpha.shape)) + 1,
    )
    interior = cv2.erode(alpha, np.ones((kernel_side, kernel_side), np.uint8))
    half_size = scale_size(size, 0.5)
    colors = extrapolate_colors(matte.downsampled.colors, interior, "foreground", half_size)
    excess = np.maximum(_compute_excess(colors[..., :3], matte.frame.color_format, channel), 0)
    return np.maximum(resize_image(excess, size), (interior > 245) * np.float32(255))


def remove_spill(matte: Matte, alpha: np.ndarray, mode: DespillMode) -> Matte:
    """Return `matte` with a despilled frame, or `matte` itself if there is nothing to remove.

    Args:
        matte: Supplies the frame.
        alpha: uint8 (height, width), at the network's size.
        mode: "green" and "blue" correct the whole foreground. "auto" acts only if it detects a
            screen, and only along the edge, so that clothes of the screen's color are preserved.
    """
    if mode == "off":
        return matte
    if mode == "auto":
        channel, strength = _detect_screen(matte.downsampled.rgb, alpha)
        if not strength:
            return matte
        max_excess = _estimate_max_excess(matte, alpha, channel)
    else:
        channel, strength, max_excess = SCREEN_CHANNELS[mode], 1.0, np.zeros((1, 1), np.float32)
    frame = _limit_excess(matte.frame, channel, max_excess, strength)
    colors = resize_and_merge_planes(frame, Size.from_array(alpha))
    downsampled = replace(matte.downsampled, colors=colors, device_colors=None)
    return replace(matte, frame=frame, downsampled=downsampled)
