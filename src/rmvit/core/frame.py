"""A video frame in host or device memory, and its color format."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from rmvit.core.geometry import Size

# Code points of ITU-T H.273, which FFmpeg shares.
IDENTITY, BT709, UNSPECIFIED, BT601, BT2020 = 0, 1, 2, 6, 9
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18

type Array = Any  # a NumPy array, or a torch tensor on the inference device
type Planes = tuple[np.ndarray, ...]  # each contiguous, of shape (height, width, channels)

# The red and blue luma coefficients (Kr, Kb) of each matrix.
LUMA_COEFFICIENTS = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}


@dataclass(frozen=True)
class ColorFormat:
    """Full-range RGB in one plane, or limited-range Y, Cb and Cr in three."""

    matrix: int = IDENTITY
    primaries: int = BT709
    transfer: int = SRGB
    bit_depth: int = 8  # samples of more than 8 bits are stored as uint16
    is_subsampled: bool = False  # 4:2:0

    @property
    def is_rgb(self) -> bool:
        return self.matrix == IDENTITY

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @cached_property
    def luma_weights(self) -> np.ndarray:
        """The weights of red, green and blue in luma, of shape (3,). They sum to 1."""
        red, blue = LUMA_COEFFICIENTS.get(self.matrix, LUMA_COEFFICIENTS[BT709])
        return np.array([red, 1 - red - blue, blue])

    @cached_property
    def from_rgb_matrix(self) -> np.ndarray:
        """The 3x4 affine map from RGB, 0 to 255, to the planes' sample values."""
        if self.is_rgb:
            return np.eye(3, 4)
        red, _, blue = np.eye(3) - self.luma_weights
        linear = np.array([219 * self.luma_weights, 112 * blue / blue[2], 112 * red / red[0]]) / 255
        return np.column_stack([linear, [16, 128, 128]]) * 2 ** (self.bit_depth - 8)

    @cached_property
    def to_rgb_matrix(self) -> np.ndarray:
        """The 3x4 inverse of `from_rgb_matrix`."""
        return np.linalg.inv(np.vstack([self.from_rgb_matrix, [0, 0, 0, 1]]))[:3]

    def compute_luma(self, first_plane: np.ndarray) -> np.ndarray:
        """Return float32 (height, width) luma, scaled so that white minus black is 1."""
        weights = self.luma_weights if self.is_rgb else self.to_rgb_matrix[0, :1]
        return cv2.transform(first_plane.astype(np.float32), weights[None].astype(np.float32) / 255)


RGB = ColorFormat()


@dataclass(frozen=True)
class DownsampledFrame:
    """A frame at the network's input size. Each array has the shape (height, width, 3)."""

    colors: np.ndarray  # in the frame's dtype and color space
    rgb: np.ndarray  # uint8: the network's input
    device_colors: Array | None = None  # `colors`, uploaded


@dataclass(frozen=True)
class Frame:
    """An upright image with square pixels. Its arrays may be a decoder's: never write to them."""

    planes: Planes
    color_format: ColorFormat = RGB
    alpha: np.ndarray | None = None  # uint8 (height, width), not premultiplied
    time: Fraction = Fraction(0)  # seconds
    duration: Fraction = Fraction(0)  # seconds
    network_rgb: np.ndarray | None = None  # uint8 RGB of any size; overrides the network's input
    downsampled: DownsampledFrame | None = None  # set by `MatteEstimator.preprocess_frame`
    device_planes: tuple[Array, ...] | None = None  # `planes`, uploaded by the same method
    subject_alpha: np.ndarray | None = None  # the matte, if `alpha` includes a background's

    @property
    def size(self) -> Size:
        return Size.from_array(self.planes[0])

    def select_subject_alpha(self) -> "Frame":
        """Return a frame whose `alpha` is the matte alone, without a background's alpha."""
        return self if self.subject_alpha is None else replace(self, alpha=self.subject_alpha)

    def replace_planes(self, planes: Planes) -> "Frame":
        """Return a frame with new `planes`, and without the fields derived from the old ones."""
        return Frame(planes, self.color_format, self.alpha, self.time, self.duration)
