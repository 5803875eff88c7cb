"""The result of matte estimation for one frame."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from rmvit.core.frame import Array, DownsampledFrame, Frame
from rmvit.weights.architecture import Architecture


def quantize_alpha(alpha: np.ndarray) -> np.ndarray:
    """Round float alpha, 0 to 1, to uint8."""
    return cv2.convertScaleAbs(alpha, alpha=255)


@dataclass(frozen=True)
class Matte:
    """Low-resolution alpha, and the data that a `Blender` needs to upsample it."""

    frame: Frame
    downsampled: DownsampledFrame
    alpha: Array  # float32, 0 to 1, at the size of `downsampled`; on the host or the device
    full_alpha: np.ndarray | None = None  # uint8 at the frame's size, if the model upsamples
    noise_std: float = 0.0  # standard deviation of the noise in the frame's luma, 0 to 1
    architecture: Architecture = field(default_factory=Architecture)  # selects the guided filter

    @property
    def is_full_size(self) -> bool:
        """Whether the guided filter is skipped, as in the paper at k = 1."""
        return self.full_alpha is not None or self.alpha.shape == self.frame.size
