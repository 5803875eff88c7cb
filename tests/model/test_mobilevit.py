import itertools

import pytest
import torch
from model.block_helpers import make_noise, randomize_parameters
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model.mobilevit import MobileViT
from rmvit.weights.architecture import MobileViTSpec

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


@pytest.mark.parametrize("size", [(4, 6), (5, 3)])
def test_mobilevit_matches_reference(size):
    block, x = (
        randomize_parameters(MobileViT(3, MobileViTSpec(width=5, depth=2))),
        make_noise(1, 3, *size),
    )
    local = block.local(x)
    padded = F.pad(local, (0, size[1] % 2, 0, size[0] % 2), mode="replicate")

    def apply_norm(maps, layer):
        return F.group_norm(maps, 1, layer.weight, layer.bias)

    def apply_pointwise(maps, layer):
        return F.conv2d(maps, layer.weight[..., None, None], layer.bias)

    for unit in block.units[:-1]:
        normed, attention = apply_norm(padded, unit.attention[0]), unit.attention[1]
        mixed = apply_pointwise(normed, attention.value).relu()
        for y, column in itertools.product(range(2), repeat=2):  # each position in the patch
            tokens = normed[..., y::2, column::2]
            scores = apply_pointwise(tokens, attention.score).exp()
            context = (scores / scores.sum() * apply_pointwise(tokens, attention.key)).sum(
                (2, 3), True
            )
            mixed[..., y::2, column::2] *= context
        padded = padded + apply_pointwise(mixed, attention.out)
        norm_layer, expand_layer, _, project_layer = unit.feed_forward
        padded = padded + apply_pointwise(
            F.silu(apply_pointwise(apply_norm(padded, norm_layer), expand_layer)), project_layer
        )
    attended = apply_norm(padded, block.units[-1])[..., : size[0], : size[1]]
    assert_close(block(x), x + block.fuse(torch.cat([local, attended], 1)))


def test_mobilevit_is_initialized_to_identity():
    x = torch.rand(1, 8, 6, 6)
    assert_close(MobileViT(8, MobileViTSpec(4, 1)).eval()(x), x)
