import pytest
import torch
from torch.testing import assert_close

from rmvit.model.layers import ConvNorm

pytestmark = pytest.mark.usefixtures("seed_and_disable_grad")


@pytest.mark.parametrize("groups", [1, 4])
@torch.enable_grad()
def test_folded_batch_norm_has_same_output_and_gradients(groups):
    layer = ConvNorm(4, 8, 5, groups=groups).double().eval()
    for tensor in (*layer.norm.parameters(), layer.norm.running_mean, layer.norm.running_var):
        tensor.data.uniform_(0.5, 2)
    x = torch.randn(2, 4, 9, 7, dtype=torch.double)
    folded, unfolded = layer(x), layer.norm(layer.conv(x))
    assert_close(folded, unfolded)
    parameters = list(layer.parameters())
    assert_close(*(torch.autograd.grad(y.square().sum(), parameters) for y in (folded, unfolded)))
