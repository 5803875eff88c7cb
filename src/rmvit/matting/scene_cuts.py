"""Detects scene cuts, at which the recurrent state is reset."""

import cv2
import numpy as np

from rmvit.core.geometry import Size
from rmvit.core.resize import resize_image

THUMBNAIL_SIZE = Size(24, 32)
# A cut's mean absolute difference, out of 255, exceeds this multiple of the moving average,
THRESHOLD_RATIO = 3.0
MIN_THRESHOLD, MAX_THRESHOLD = 12.0, 48.0  # clamped to this range.


class SceneCutDetector:
    """Compares consecutive thumbnails, with a threshold that adapts to the recent motion."""

    def __init__(self) -> None:
        self._thumbnail: np.ndarray | None = None
        self._average_difference = 0.0

    def detect_cut(self, rgb: np.ndarray) -> bool:
        """Return whether the next frame, uint8 (height, width, 3), starts a new shot."""
        previous, self._thumbnail = self._thumbnail, resize_image(rgb, THUMBNAIL_SIZE).copy()
        if previous is None:
            return False
        difference = cv2.norm(previous, self._thumbnail, cv2.NORM_L1) / previous.size
        threshold = max(MIN_THRESHOLD, THRESHOLD_RATIO * self._average_difference)
        self._average_difference += 0.3 * (difference - self._average_difference)
        return difference > min(threshold, MAX_THRESHOLD)
