"""Extrapolates foreground and background colors across the matte's edge, by pull-push."""

from typing import Literal

import cv2
import numpy as np

from rmvit.core.geometry import Size
from rmvit.core.resize import resize_image

type Region = Literal["foreground", "background"]

PYRAMID_DECAY = 0.15  # weight of each pyramid level relative to the next finer one
_KERNEL = np.ones((3, 3), np.uint8)
_CONFIDENCE_TABLES = {  # by uint8 alpha: the confidence that a pixel lies wholly in the region
    "foreground": np.clip((np.arange(256) - 225) / 25, 1e-9, 1).astype(np.float32),
    "background": np.clip((30 - np.arange(256)) / 25, 1e-9, 1).astype(np.float32),
}


def _pull_push(weighted: np.ndarray) -> np.ndarray:
    if max(weighted.shape[:2]) <= 4:
        return weighted
    coarse = _pull_push(cv2.pyrDown(weighted))
    return cv2.scaleAdd(cv2.resize(coarse, weighted.shape[1::-1]), PYRAMID_DECAY, weighted)


def extrapolate_colors(
    colors: np.ndarray, alpha: np.ndarray, region: Region, size: Size, sigma: float = 0
) -> np.ndarray:
    """Fill the image with the colors of `region`, excluding those of the other region.

    Args:
        colors: (height, width, 3), of any size and in any color space.
        alpha: uint8 (height, width), of any size.
        region: The region whose colors are kept.
        size: Output size.
        sigma: Standard deviation of a Gaussian blur, in output pixels; 0 for none.

    Returns:
        float32 (*size, 4). The fourth channel is padding, equal to 1.
    """
    erode_region = cv2.erode if region == "foreground" else cv2.dilate
    weight = cv2.LUT(resize_image(erode_region(alpha, _KERNEL), size), _CONFIDENCE_TABLES[region])
    weighted = cv2.cvtColor(resize_image(colors, size).astype(np.float32), cv2.COLOR_RGB2RGBA)
    weighted = cv2.multiply(weighted, cv2.merge([weight] * 4))
    if sigma:
        weighted = cv2.GaussianBlur(weighted, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
    total = _pull_push(weighted)
    return total / cv2.merge([cv2.extractChannel(total, 3)] * 4)
