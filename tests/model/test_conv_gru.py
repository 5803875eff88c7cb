import pytest
import torch
from model.block_helpers import make_noise, randomize_parameters
from torch.testing import assert_close

from rmvit.model.conv_gru import ConvGRU

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_conv_gru_matches_reference():
    block, x, state = (
        randomize_parameters(ConvGRU(4)),
        make_noise(3, 2, 4, 5, 5),
        make_noise(2, 2, 5, 5),
    )
    result, final_state = block(x.flatten(0, 1), state)
    for frame, actual in zip(x, result.view_as(x), strict=True):
        gates = block.gates(torch.cat([frame[:, 2:], state], 1)).sigmoid()
        reset, update = gates[:, :2], gates[:, 2:]
        candidate = block.candidate(torch.cat([frame[:, 2:], reset * state], 1)).tanh()
        state = (1 - update) * state + update * candidate
        assert_close(actual, torch.cat([frame[:, :2], state], 1))
    assert_close(final_state, state)
