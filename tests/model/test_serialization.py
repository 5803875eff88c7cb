from pathlib import Path

import torch
from support import load_image, make_quadrants
from torch.testing import assert_close

import rmvit
from rmvit.model.network import RMViT
from rmvit.model.serialization import FrameStep, load_network, serialize_network
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights


def test_round_trip_restores_architecture_and_tensors(tmp_path, sample_frames):
    network = RMViT(Architecture(mobilevit=False, carafe=False, decoder=(32, 16, 8)))
    serialize_network(network, {"step": 0, "frames": 0}).write(tmp_path / "custom.safetensors")
    restored = load_network(Weights.read(tmp_path / "custom.safetensors"))
    assert restored.architecture == network.architecture
    assert_close(restored.state_dict(), network.state_dict(), atol=1e-3, rtol=1e-3)
    assert rmvit.Matter("custom.safetensors").alpha(sample_frames[0][:50, :70]).shape == (50, 70)


def test_version_1_weights_reproduce_stored_matte():
    """The first release wrote this tiny random network and its matte of `make_quadrants()`."""
    path = Path(__file__).parents[1] / "stored" / "weights-1.safetensors"
    step = FrameStep(load_network(Weights.read(path))).requires_grad_(False)
    frame = torch.tensor(make_quadrants())[None]
    torch_alpha = step(frame, *step(frame)[1:])[0].numpy() * 255
    for alpha in (rmvit.Matter(path).alpha(make_quadrants()).astype(int), torch_alpha):
        assert abs(alpha - load_image(path.with_suffix(".png"))).mean() < 1.5
