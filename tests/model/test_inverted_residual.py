import pytest
from model.block_helpers import make_noise, randomize_parameters
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model.inverted_residual import InvertedResidual
from rmvit.weights.architecture import InvertedResidualSpec

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_inverted_residual_matches_reference():
    block = randomize_parameters(
        InvertedResidual(4, InvertedResidualSpec(5, 8, 4, 2, "hardswish", 1))
    )
    x = make_noise(2, 4, 6, 5)
    expanded = block.expand.norm(F.conv2d(x, block.expand.conv.weight))
    expanded = expanded * (expanded + 3).clamp(0, 6) / 6
    expanded = block.depthwise.norm(
        F.conv2d(expanded, block.depthwise.conv.weight, padding=2, groups=8)
    )
    expanded = expanded * (expanded + 3).clamp(0, 6) / 6
    gate = block.excite.expand(block.excite.reduce(expanded.mean((2, 3), keepdim=True)).relu())
    projected = F.conv2d(expanded * (gate + 3).clamp(0, 6) / 6, block.project.conv.weight)
    assert_close(block(x), x + block.project.norm(projected))
