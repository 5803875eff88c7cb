"""Suppresses matte flicker in static regions, and estimates the sensor noise there."""

import math

import cv2
import numpy as np

from rmvit.compositing.blender import Blender
from rmvit.core.frame import Array, Frame

MOTION_RANGE = (4, 10)  # frame differences, out of 255, over which averaging ramps down to none
MAX_HISTORY_WEIGHT = 0.8  # weight of the previous alpha in static regions
MAX_ALPHA_CHANGE = 0.2  # between the filtered alpha and the network's
NOISE_GRID_SIZE = (48, 48)  # of the pixels at which noise is sampled
MIN_NOISE_SAMPLE_COUNT = 100  # static samples required to update the estimate

_MOTION_KERNEL = np.ones((5, 5), np.uint8)
_WEIGHT_TABLE = np.interp(np.arange(256), MOTION_RANGE, (MAX_HISTORY_WEIGHT, 0)).astype(np.float32)


def _sample_grid(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, NOISE_GRID_SIZE, interpolation=cv2.INTER_NEAREST)


class TemporalFilter:
    """A motion-adaptive exponential moving average, for one shot at one size."""

    def __init__(self) -> None:
        self._previous: tuple[np.ndarray, np.ndarray, Array] | None = None
        self.noise_std = 0.0  # of the full-size frame's luma, whose range is 0 to 1

    def smooth_alpha(self, frame: Frame, rgb: np.ndarray, alpha: Array, blender: Blender) -> Array:
        """Return the filtered `alpha` of the next frame, and update `noise_std`.

        Args:
            frame: The full-size frame, in which noise is measured.
            rgb: uint8 (h, w, 3): the network's input, in which motion is measured.
            alpha: float32 (h, w), 0 to 1, on the host or the device.
            blender: Computes the average in the memory that holds `alpha`.
        """
        blurred = cv2.blur(rgb, (3, 3))
        luma = frame.color_format.compute_luma(_sample_grid(frame.planes[0]))
        if self._previous:
            previous_blurred, previous_luma, previous_alpha = self._previous
            red, green, blue = cv2.split(cv2.absdiff(blurred, previous_blurred))
            motion = cv2.dilate(cv2.max(cv2.max(red, green), blue), _MOTION_KERNEL)
            weights = cv2.LUT(motion, _WEIGHT_TABLE)
            alpha = blender.mix_alpha(alpha, previous_alpha, weights, MAX_ALPHA_CHANGE)
            differences = cv2.absdiff(luma, previous_luma)[_sample_grid(motion) < MOTION_RANGE[1]]
            if len(differences) >= MIN_NOISE_SAMPLE_COUNT:
                self.noise_std = float(differences.mean()) * math.sqrt(math.pi) / 2
        self._previous = blurred, luma, alpha
        return alpha
