import pytest
import torch
from model.block_helpers import iterate_pixels, make_noise, randomize_parameters
from torch.nn import functional as F
from torch.testing import assert_close

from rmvit.model.carafe import CARAFE

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


@pytest.mark.parametrize("window", [3, 5])
def test_carafe_matches_reference(window):
    block, values, content = (
        randomize_parameters(CARAFE(6, 4, window, 3)),
        make_noise(2, 3, 4, 5),
        make_noise(2, 6, 4, 5),
    )
    logits = block.encoder(block.compress(content)).reshape(2, window, window, 2, 2, 4, 5)
    expected = torch.zeros(2, 3, 8, 10, dtype=torch.float64)
    for y, x in iterate_pixels(expected):
        weights = logits[:, :, :, y % 2, x % 2, y // 2, x // 2].exp()
        for v, u in iterate_pixels(weights):
            row = min(max(y // 2 + v - window // 2, 0), 3)
            column = min(max(x // 2 + u - window // 2, 0), 4)
            weight = weights[:, v, u] / weights.sum((1, 2))
            expected[..., y, x] += weight[:, None] * values[..., row, column]
    assert_close(block(values, content), expected)
    with torch.enable_grad():  # selects the matrix-product implementation
        assert_close(block(values.requires_grad_(), content), expected)


def test_carafe_is_initialized_to_bilinear():
    x = torch.rand(1, 8, 6, 6)
    assert_close(CARAFE(8, 4, 3, 3)(x, x), F.interpolate(x, 12, mode="bilinear"), atol=0.02, rtol=0)
