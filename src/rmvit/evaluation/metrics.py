"""Matting metrics as the published tables compute them. Mattes are uint8 (H, W).

Grad and Conn are from Rhemann et al. 2009, and dtSSD from Erofeev et al. 2015.
"""

import cv2
import numpy as np

_OFFSETS = np.arange(-4, 5)
_GAUSSIAN = np.exp(-(_OFFSETS**2) / (2 * 1.4**2))
# The separable Gaussian-derivative filter: derivative and smoothing kernels of unit norm.
_KERNELS = [kernel / np.linalg.norm(kernel) for kernel in (_OFFSETS * _GAUSSIAN, _GAUSSIAN)]


def compute_mad(prediction: np.ndarray, target: np.ndarray) -> float:
    """Return the mean absolute difference of alpha from 0 to 1, x1000."""
    return 1000 * cv2.norm(prediction, target, cv2.NORM_L1) / 255 / target.size


def compute_mse(prediction: np.ndarray, target: np.ndarray) -> float:
    """Return the mean squared error of alpha from 0 to 1, x1000."""
    return 1000 * cv2.norm(prediction, target, cv2.NORM_L2SQR) / 255**2 / target.size


def compute_iou(prediction: np.ndarray, target: np.ndarray) -> float:
    """Return the IoU in percent, at a threshold of 0.5. Two empty mattes score 100."""
    predicted_mask, target_mask = prediction > 127, target > 127
    union = np.count_nonzero(predicted_mask | target_mask)
    return 100 * np.count_nonzero(predicted_mask & target_mask) / union if union else 100.0


def _compute_gradient_magnitude(matte: np.ndarray) -> np.ndarray:
    gradient_x, gradient_y = (
        cv2.sepFilter2D(matte, cv2.CV_32F, kernel_x, kernel_y, borderType=cv2.BORDER_REPLICATE)
        for kernel_x, kernel_y in (_KERNELS, _KERNELS[::-1])
    )
    return cv2.magnitude(gradient_x, gradient_y)


def compute_gradient_error(prediction: np.ndarray, target: np.ndarray) -> float:
    """Return the sum of squared differences of the gradient magnitudes, / 1000."""
    magnitudes = _compute_gradient_magnitude(prediction), _compute_gradient_magnitude(target)
    return cv2.norm(*magnitudes, cv2.NORM_L2SQR) / 255**2 / 1000


def compute_connectivity_error(prediction: np.ndarray, target: np.ndarray) -> float:
    """Return the connectivity error, / 1000. Only differing pixels contribute and are tracked."""
    minimum, indices = np.minimum(prediction, target), np.flatnonzero(prediction != target)
    level, is_connected = np.zeros(len(indices)), np.ones(len(indices), bool)
    for tenths in range(1, 11):
        mask = (minimum >= -(-255 * tenths // 10)).view(np.uint8)
        label_count, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
        if label_count == 1:
            break
        is_connected &= labels.ravel()[indices] == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        level[is_connected] = tenths / 10
    distances = [matte.ravel()[indices] / 255 - level for matte in (prediction, target)]
    predicted_term, target_term = (np.where(x >= 0.15, x, 0) for x in distances)
    return float(np.abs(predicted_term - target_term).sum()) / 1000


class ClipScorer:
    """Scores the frames of one clip, in order."""

    def __init__(self) -> None:
        self._previous_error: np.ndarray | None = None

    def score_frame(self, prediction: np.ndarray, target: np.ndarray) -> dict[str, float]:
        """Return the next frame's scores, by metric name. The first dtSSD is 0."""
        error, change = prediction.astype(np.int16) - target, 0.0
        if self._previous_error is not None:
            change = cv2.norm(error, self._previous_error, cv2.NORM_L2)
        self._previous_error = error
        return {
            "MAD": compute_mad(prediction, target),
            "MSE": compute_mse(prediction, target),
            "Grad": compute_gradient_error(prediction, target),
            "Conn": compute_connectivity_error(prediction, target),
            "dtSSD": 100 * change / 255 / target.size**0.5,
            "IoU": compute_iou(prediction, target),
        }
