import pytest
import torch
from model.block_helpers import iterate_pixels, make_noise, randomize_parameters
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model.cbam import CBAM

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_cbam_matches_reference():
    block, x = randomize_parameters(CBAM(6)), make_noise(1, 6, 5, 4)

    def apply_mlp(vector):
        hidden = (block.reduce.weight[..., 0, 0] @ vector + block.reduce.bias).relu()
        return block.expand.weight[..., 0, 0] @ hidden + block.expand.bias

    flat = x[0].flatten(1)
    gated = x * (apply_mlp(flat.mean(1)) + apply_mlp(flat.max(1).values)).sigmoid()[:, None, None]
    descriptor = F.pad(torch.stack([gated[0].mean(0), gated[0].max(0).values]), (3,) * 4)
    expected = gated.clone()
    for y, column in iterate_pixels(x):
        logit = (descriptor[:, y : y + 7, column : column + 7] * block.spatial.weight[0]).sum()
        expected[..., y, column] *= (logit + block.spatial.bias).sigmoid()
    assert_close(block(x), expected)


def test_cbam_is_initialized_to_constant_gates():
    x = torch.rand(1, 8, 6, 6)
    assert_close(CBAM(8)(x), x * torch.tensor(2.0).sigmoid() ** 2)
