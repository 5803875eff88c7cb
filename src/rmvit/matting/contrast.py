"""Restores the contrast of the network's input, which a fade or underexposure reduces."""

import cv2
import numpy as np

MIN_RANGE = 160  # levels, out of 255, between the darkest and the brightest sample
MAX_GAIN = 16.0  # limits the amplification of noise in a blank frame
SAMPLE_STRIDE = 8  # pixels


def stretch_contrast(rgb: np.ndarray) -> np.ndarray:
    """Stretch uint8 (height, width, 3) `rgb` to `MIN_RANGE`, or return it if it spans that."""
    samples = rgb[::SAMPLE_STRIDE, ::SAMPLE_STRIDE]
    low, high = int(samples.min()), int(samples.max())
    if not 0 < high - low < MIN_RANGE:
        return rgb
    gain = min(MIN_RANGE / (high - low), MAX_GAIN)
    pivot = 255 * low / (255 - high + low)  # 0 in a fade to black, and 255 in a fade to white
    table = (pivot + gain * (np.arange(256) - pivot)).clip(0, 255).round().astype(np.uint8)
    return cv2.LUT(rgb, table)
