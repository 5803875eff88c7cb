import pytest
from model.block_helpers import make_noise, randomize_parameters
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model.bottleneck import Bottleneck

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_bottleneck_matches_reference():
    block = randomize_parameters(Bottleneck(5, 3, 4, 2))
    deep, skip, state = make_noise(1, 5, 2, 3), make_noise(1, 3, 3, 5), make_noise(1, 2, 3, 5)
    context = block.reduce(deep) * block.gate(deep.mean((2, 3), keepdim=True)).sigmoid()
    fused = block.lateral(skip) + F.interpolate(context, (4, 6), mode="bilinear")[..., :3, :5]
    features, next_state = block.gru(fused.relu(), state)
    expected = F.interpolate(block.project(features), (6, 10), mode="bilinear")
    assert_close(block(deep, skip, state), (expected, next_state))
