import pytest
import torch
from model.block_helpers import make_noise, randomize_parameters
from torch.testing import assert_close

from rmvit.model.carafe import CARAFE
from rmvit.model.cbam import CBAM
from rmvit.model.decoder import DecoderBlock
from rmvit.weights.architecture import Architecture

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


def test_decoder_block_applies_cbam_convolution_gru_and_carafe():
    block = randomize_parameters(DecoderBlock(3, 5, 20, 2, 3, Architecture()))
    x, skip, state = make_noise(1, 3, 4, 4), make_noise(1, 5, 4, 4), make_noise(1, 10, 4, 4)
    assert isinstance(block.attend, CBAM) and isinstance(block.upsample, CARAFE)
    features, next_state = block.gru(block.join(torch.cat([x, block.attend(skip)], 1)), state)
    expected = block.upsample(block.project(features), features)
    assert_close(block(x, skip, state), (expected, features, next_state))
