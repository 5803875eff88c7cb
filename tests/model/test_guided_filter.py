import pytest
import torch
from model.block_helpers import iterate_pixels
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model import guided_filter
from rmvit.weights.architecture import Architecture

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_gray_guided_filter_matches_reference():
    rgb, alpha = torch.rand(1, 3, 5, 6), torch.rand(1, 1, 5, 6)
    guide = guided_filter.compute_luma(rgb)
    (slope,), offset = guided_filter.fit_coefficients(rgb, alpha, Architecture())
    for y, x in iterate_pixels(guide):
        guide_window, alpha_window = (
            plane[0, 0, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] for plane in (guide, alpha)
        )
        expected = (
            (guide_window - guide_window.mean()) * (alpha_window - alpha_window.mean())
        ).mean() / (guide_window.var(correction=0) + 1e-5)
        assert_close(slope[0, 0, y, x], expected, atol=1e-3, rtol=0)
        assert_close(
            offset[0, 0, y, x],
            alpha_window.mean() - expected * guide_window.mean(),
            atol=1e-3,
            rtol=0,
        )


@pytest.mark.parametrize("saturation", [1, 0.01])  # 0.01 makes the covariance nearly singular
@torch.enable_grad()
def test_color_guided_filter_matches_reference(saturation):
    torch.manual_seed(0)
    rgb = torch.rand(1, 1, 5, 6).lerp(torch.rand(1, 3, 5, 6), saturation)
    alpha, full_rgb = torch.rand(1, 1, 5, 6), F.interpolate(rgb, (13, 17), mode="bicubic")
    padded = F.pad(torch.cat([rgb, alpha], 1).double(), [1] * 4, "replicate")[0]
    coefficients = torch.zeros(1, 4, 5, 6, dtype=torch.float64)
    for y, x in iterate_pixels(rgb):
        window = padded[:, y : y + 3, x : x + 3].flatten(1)
        covariance = window.cov(correction=0)
        slope = torch.linalg.solve(covariance[:3, :3] + 1e-4 * torch.eye(3), covariance[:3, 3])
        coefficients[0, :3, y, x] = slope
        coefficients[0, 3, y, x] = window[3, 4] - slope @ window[:3, 4]
    slope, offset = F.interpolate(coefficients, (13, 17), mode="bilinear").split(3, 1)
    expected = ((slope * full_rgb).sum(1, keepdim=True) + offset).clamp(0, 1)
    architecture = Architecture(guided_filter="color", guide_epsilon=1e-4)
    actual = guided_filter.refine_alpha(rgb, alpha.requires_grad_(), full_rgb, architecture)
    assert_close(actual, expected.float(), atol=1e-3, rtol=0)
    (gradient,) = torch.autograd.grad(actual.sum(), alpha)
    assert gradient.isfinite().all() and gradient.any()
