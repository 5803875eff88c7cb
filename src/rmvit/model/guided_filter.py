"""Fast guided filter (Wu et al. 2018), with a gray or color guide. It has no parameters."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rmvit.core.geometry import GUIDE_RADIUS, solve_ridge_regression
from rmvit.weights.architecture import Architecture


def compute_luma(rgb: Tensor) -> Tensor:
    """Convert RGB (N, 3, H, W) to BT.709 luma, (N, 1, H, W)."""
    return 0.2126 * rgb[:, 0:1] + 0.7152 * rgb[:, 1:2] + 0.0722 * rgb[:, 2:3]


def extract_guide(rgb: Tensor, architecture: Architecture) -> list[Tensor]:
    """Return the guide's channels, each (N, 1, H, W): luma alone, or red, green and blue."""
    if architecture.guided_filter == "grey":
        return [compute_luma(rgb)]
    return [rgb[:, index : index + 1] for index in range(3)]


def fit_coefficients(
    rgb: Tensor, alpha: Tensor, architecture: Architecture
) -> tuple[list[Tensor], Tensor]:
    """Fit `alpha = slopes . guide + offset` in the window around each pixel.

    The gray filter truncates windows at the borders, and its fit passes through the window's
    means. The color filter replicates the borders, and is anchored: its fit passes through the
    pixel's own color and alpha.

    Args:
        rgb: (N, 3, H, W), from 0 to 1.
        alpha: (N, 1, H, W), from 0 to 1.
        architecture: Selects the filter and its epsilon.

    Returns:
        One slope per guide channel, and the offset. Each is float32 (N, 1, H, W).
    """
    # In 16-bit floats, the variance suffers catastrophic cancellation.
    guide, alpha = extract_guide(rgb.float(), architecture), alpha.float()
    is_color, window_size = architecture.guided_filter == "color", 2 * GUIDE_RADIUS + 1

    def average_windows(plane: Tensor) -> Tensor:
        if is_color:
            return F.avg_pool2d(F.pad(plane, [GUIDE_RADIUS] * 4, "replicate"), window_size, 1)
        return F.avg_pool2d(plane, window_size, 1, GUIDE_RADIUS, count_include_pad=False)

    planes = [*guide, alpha]
    means = [average_windows(plane) for plane in planes]
    rows = [
        [
            average_windows(planes[i] * planes[j]) - means[i] * means[j]
            for j in range(i, len(planes))
        ]
        for i in range(len(guide))
    ]
    slopes = solve_ridge_regression(
        [row[:-1] for row in rows], [row[-1] for row in rows], architecture.guide_epsilon
    )
    *anchor_guide, offset = planes if is_color else means
    for slope, channel in zip(slopes, anchor_guide, strict=True):
        offset = offset - slope * channel
    return slopes, offset


def _upsample_bilinear(plane: Tensor, size: torch.Size) -> Tensor:
    """Avoid ONNX Resize: OpenVINO would run it, and every preceding node, in bf16."""
    for axis in (3, 2):
        input_length, output_length = plane.shape[axis], size[axis]
        centers = torch.arange(output_length, device=plane.device) + 0.5
        position = (centers * input_length / output_length - 0.5).clamp(min=0)
        lower_index = position.long()
        upper_index = (lower_index + 1).clamp(max=input_length - 1)
        lower, upper = plane.index_select(axis, lower_index), plane.index_select(axis, upper_index)
        plane = lower + (upper - lower) * (position - lower_index).view(-1, *[1] * (3 - axis))
    return plane


def refine_alpha(
    downsampled_rgb: Tensor, downsampled_alpha: Tensor, rgb: Tensor, architecture: Architecture
) -> Tensor:
    """Upsample alpha to full resolution, guided by `rgb`. All values range from 0 to 1.

    Args:
        downsampled_rgb: (N, 3, h, w), the network's input.
        downsampled_alpha: (N, 1, h, w), the network's output.
        rgb: (N, 3, H, W), the full-resolution frames.
        architecture: Selects the filter and its epsilon.

    Returns:
        float32 alpha, (N, 1, H, W).
    """
    slopes, offset = fit_coefficients(downsampled_rgb, downsampled_alpha, architecture)
    alpha = _upsample_bilinear(offset, rgb.shape)
    for slope, channel in zip(slopes, extract_guide(rgb, architecture), strict=True):
        alpha = alpha + _upsample_bilinear(slope, rgb.shape) * channel
    return alpha.clamp(0, 1)
