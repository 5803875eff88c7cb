import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import rmvit
from rmvit.core.geometry import Size
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.core.resize import resize_image
from rmvit.core.validation import parse_struct
from rmvit.model.complexity import count_parameters
from rmvit.model.network import RMViT
from rmvit.model.serialization import load_network
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights


@pytest.fixture(scope="module")
def network():
    return load_network(Weights.read(BUNDLED_WEIGHTS_PATH)).requires_grad_(False)


def test_parameter_count_and_asset_size_are_within_limits():
    assert count_parameters(RMViT()) <= 3_800_000
    assert sum(path.stat().st_size for path in BUNDLED_WEIGHTS_PATH.parent.iterdir()) <= 16e6
    assert {tensor.dtype for tensor in Weights.read(BUNDLED_WEIGHTS_PATH).tensors.values()} == {
        np.dtype("f2")
    }


@pytest.mark.parametrize("downsample", [1.0, 0.5])
def test_sequence_matches_frame_by_frame_inference(network, downsample):
    frames = torch.rand(3, 2, 3, 70, 90, generator=torch.Generator().manual_seed(0))
    batched, state = network(frames, downsample=downsample), None
    for index, frame in enumerate(frames):
        single = network(frame[None], state, downsample)
        state = single.state
        assert_close(single.logit[0], batched.logit[index], atol=1e-3, rtol=1e-3)
    assert_close(state, batched.state, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(network(frames[2:], None, downsample).logit, single.logit, atol=1e-2)


@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from([1.0, 0.4]))
def test_forward_accepts_any_frame_size(network, height, width, downsample):
    alpha = network(torch.full((1, 1, 3, height, width), 0.5), downsample=downsample).alpha
    assert alpha.shape == (1, 1, 1, height, width)
    assert 0 <= alpha.min() <= alpha.max() <= 1


def test_guided_filter_is_optional_at_full_resolution(network, sample_frames):
    frames = torch.tensor(sample_frames[0][::4, ::4].copy()).permute(2, 0, 1)[None, None] / 255
    assert 0 < (network(frames).alpha - network(frames, guided=True).alpha).abs().mean() < 0.05


@pytest.mark.parametrize("switch", ["mobilevit", "cbam", "carafe"])
def test_ablation_switch_removes_its_blocks(switch):
    module_types = {
        type(module).__name__.lower() for module in RMViT(Architecture(**{switch: False})).modules()
    }
    assert module_types & {"mobilevit", "cbam", "carafe"} == {"mobilevit", "cbam", "carafe"} - {
        switch
    }


def test_architecture_rejects_non_positive_guide_epsilon():
    with pytest.raises(rmvit.OptionError, match=r"guide_epsilon: expected `float` > 0\.0, got 0"):
        parse_struct(Architecture, {"guide_epsilon": 0}, "architecture")


def test_network_input_is_downsampled_as_at_inference(network):
    frame = np.random.default_rng(0).random((140, 180, 3), np.float32)
    downsampled = resize_image(frame, Size(35, 45))
    full, expected = (torch.tensor(x).permute(2, 0, 1)[None, None] for x in (frame, downsampled))
    assert_close(
        network(full, downsample=0.25).logit, network(expected).logit, atol=1e-3, rtol=1e-3
    )
