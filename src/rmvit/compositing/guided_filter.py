"""Fits the fast guided filter (Wu et al. 2018) near matte edges.

On a frame without noise, this is the filter of `model/guided_filter.py`, which training
differentiates. The guide is a linear projection of the frame's channels: of rank one for the gray
filter, and of rank three for the color filter.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from rmvit.compositing.matte import Matte, quantize_alpha
from rmvit.core.frame import Array
from rmvit.core.geometry import GUIDE_RADIUS, solve_ridge_regression

NOISE_DAMPING = 9  # slopes are halved where the contrast is this many noise standard deviations
WINDOW_SIDE = 2 * GUIDE_RADIUS + 1

_WINDOW_KERNEL = np.ones((WINDOW_SIDE, WINDOW_SIDE), np.uint8)
_WINDOW_OFFSETS = np.arange(-GUIDE_RADIUS, GUIDE_RADIUS + 1)[:, None]


class GuidedFilterCoefficients(NamedTuple):
    """The model `alpha = slopes . channels + offset`, at the network's size (h, w)."""

    values: Array  # float32 (4, h, w): a slope per channel of the frame, then the offset
    constant_alpha: Array  # int16 (h, w): 0 or 255 where the whole window has that alpha, else -1


def get_guide_projection(matte: Matte) -> np.ndarray:
    """Return the float32 (rank, 3) matrix from the frame's channels to the guide, 0 to 1."""
    color_format = matte.frame.color_format
    # The constant term of the conversion to RGB cancels in covariances and in the offset.
    to_rgb = color_format.to_rgb_matrix[:, :3] / 255
    is_color = matte.architecture.guided_filter == "color"
    return (to_rgb if is_color else color_format.luma_weights[None] @ to_rgb).astype(np.float32)


def project_channels(matrix: np.ndarray, channels: Sequence[Array]) -> list[Array]:
    """Return `matrix @ channels` by scalar products, so that `matrix` needs no upload."""
    return [sum(w * c for w, c in zip(row, channels, strict=True)) for row in matrix.tolist()]


def fit_windows(
    matte: Matte, windows: Array, is_inside: Array, sum_products: Callable[[Array, Array], Array]
) -> list[Array]:
    """Fit `alpha = slopes . channels + offset` in each window, in NumPy or torch.

    A slope carries sensor noise into the matte. So `matte.noise_std` adds to the regularization,
    while the fit keeps its value at the window's center pixel.

    Args:
        matte: Supplies the color format, the filter type, its epsilon and the noise level.
        windows: float32 (rank + 1, area, count): the guide, then alpha, with replicated borders.
        is_inside: float32 (area, count): 1 for samples inside the image, else 0.
        sum_products: Computes the einsum "wn,cwn->cn".

    Returns:
        Four float32 arrays of shape (count,): a slope per channel of the frame, then the offset.
    """
    epsilon, is_color = matte.architecture.guide_epsilon, len(windows) > 2
    # The color filter replicates the borders, and the gray filter truncates its windows there.
    weights = is_inside.clip(min=float(is_color))
    centers = windows[:, len(weights) // 2]
    sample_counts = weights.sum(0)
    means = sum_products(weights, windows) / sample_counts
    deviations = (windows - means[:, None]) * weights
    rows = [
        sum_products(deviations[index], deviations[index:]) / sample_counts
        for index in range(len(windows) - 1)
    ]
    solve = partial(solve_ridge_regression, [list(r[:-1]) for r in rows], [r[-1] for r in rows])

    center_alpha = centers[-1]
    if not is_color:
        center_alpha = means[1] + solve(epsilon)[0] * (centers[0] - means[0])
    slopes = solve(epsilon + (NOISE_DAMPING * matte.noise_std) ** 2)
    offset = center_alpha - sum(s * c for s, c in zip(slopes, centers[:-1], strict=True))
    return [*project_channels(get_guide_projection(matte).T, slopes), offset]


def _compute_window_indices(
    indices: np.ndarray, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's flat indices, clamped to `size`, and a mask of the unclamped ones.

    Both have the shape (window area, len(indices)).
    """
    rows, columns = (axis + _WINDOW_OFFSETS for axis in np.divmod(indices, size[1]))
    clamped_rows, clamped_columns = rows.clip(0, size[0] - 1), columns.clip(0, size[1] - 1)
    window_indices = (clamped_rows * size[1])[:, None] + clamped_columns
    is_inside = (rows == clamped_rows)[:, None] & (columns == clamped_columns)
    return window_indices.reshape(-1, len(indices)), is_inside.reshape(-1, len(indices))


def fit_coefficients(matte: Matte) -> GuidedFilterCoefficients:
    """Fit the filter to a matte in host memory, solving only windows of varying alpha."""
    alpha = quantize_alpha(matte.alpha)
    is_opaque = cv2.erode(alpha, _WINDOW_KERNEL) == 255
    is_edge = ~is_opaque & (cv2.dilate(alpha, _WINDOW_KERNEL) > 0)
    values = np.zeros((4, *alpha.shape), np.float32)
    values[3] = is_opaque
    if len(indices := np.flatnonzero(is_edge)):
        window_indices, is_inside = _compute_window_indices(indices, alpha.shape)
        colors = matte.downsampled.colors.reshape(-1, 3).take(window_indices, axis=0)
        guide = cv2.split(cv2.transform(colors.astype(np.float32), get_guide_projection(matte)))
        windows = np.stack([*guide, matte.alpha.take(window_indices)])
        values.reshape(4, -1)[:, indices] = fit_windows(
            matte, windows, is_inside.astype(np.float32), partial(np.einsum, "wn,cwn->cn")
        )
    return GuidedFilterCoefficients(values, is_opaque * np.int16(255) - is_edge)
