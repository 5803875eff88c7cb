"""The network's sizes, all (height, width), and the guided filter's window and linear solver."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

NETWORK_SIDE = 512  # pixels: the default limit of the network input's longer side
FULL_HD_DOWNSAMPLE = 0.25  # the k of the published figures for 1080p
STATE_STRIDES = (16, 8, 4, 2)  # of the recurrent states; frames are padded to the first
STATE_NAMES = [f"state{stride}" for stride in STATE_STRIDES]  # port names in exported graphs
GUIDE_RADIUS = 1  # of the guided filter's window, in the network's pixels
MAX_VIDEO_SIDE = 8192  # pixels, for the longer side of a video frame


class Size(NamedTuple):
    """An image size in pixels, in array order. OpenCV, Pillow and recipes put the width first."""

    height: int
    width: int

    @classmethod
    def from_array(cls, image: "np.ndarray") -> "Size":
        """Return the size of an array of shape (height, width) or (height, width, channels)."""
        return cls(*image.shape[:2])

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def get_default_downsample(size: Size) -> float:
    """Return the factor that limits the longer side to `NETWORK_SIDE` pixels."""
    return min(1.0, NETWORK_SIDE / max(size))


def scale_size(size: Size, factor: float) -> Size:
    """Multiply both sides by `factor`, rounding to at least one pixel."""
    height, width = size
    return Size(max(1, round(height * factor)), max(1, round(width * factor)))


def limit_size(size: Size, max_side: int) -> Size:
    """Scale `size` down, keeping its aspect ratio, so that no side exceeds `max_side` pixels."""
    return scale_size(size, min(1.0, max_side / max(size)))


def get_state_sizes(input_size: Size) -> list[Size]:
    """Return the size of each recurrent state, coarsest first, for the network's `input_size`."""
    max_stride = STATE_STRIDES[0]
    height, width = ((side + max_stride - 1) // max_stride * max_stride for side in input_size)
    return [Size(height // stride, width // stride) for stride in STATE_STRIDES]


def solve_ridge_regression(
    covariance: Sequence[Sequence[Any]], cross_covariance: Sequence[Any], epsilon: float
) -> list[Any]:
    """Solve `(covariance + epsilon * identity) @ slope = cross_covariance` at every pixel.

    Uses Gaussian elimination: in float32, Cramer's rule cancels on nearly singular covariances.

    Args:
        covariance: Upper triangle of a symmetric matrix; row i starts at the diagonal.
        cross_covariance: The right-hand side, one entry per row.
        epsilon: Positive regularization term.

    Returns:
        One slope per row. All entries are NumPy arrays or torch tensors of the same shape.
    """
    (variance, *first_row), *other_rows = covariance
    first_target, *other_targets = cross_covariance
    pivot = variance + epsilon
    if not other_rows:
        return [first_target / pivot]
    factors = [entry / pivot for entry in first_row]
    slopes = solve_ridge_regression(
        [
            [entry - factors[i] * first_row[i + j] for j, entry in enumerate(row)]
            for i, row in enumerate(other_rows)
        ],
        [target - factors[i] * first_target for i, target in enumerate(other_targets)],
        epsilon,
    )
    correction = sum(factor * slope for factor, slope in zip(factors, slopes, strict=True))
    return [first_target / pivot - correction, *slopes]
