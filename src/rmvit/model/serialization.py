"""Conversion between a PyTorch network and `Weights`."""

import functools
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from rmvit.core.errors import InputError
from rmvit.core.validation import parse_struct
from rmvit.model.network import RMViT
from rmvit.model.onnx_tracing import DYNAMIC_INPUT_AXES, trace_to_onnx
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights


class FrameStep(nn.Module):
    """The network with the single-frame interface that back ends execute."""

    def __init__(self, network: RMViT) -> None:
        super().__init__()
        self.network = network

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Map uint8 RGB (1, H, W, 3) and the states to float32 alpha (H, W) and the next states."""
        rgb = frame.permute(0, 3, 1, 2).float() / 255
        prediction = self.network(rgb[None], state or None)
        return prediction.alpha.flatten(0, 3), *prediction.state


@functools.cache
def _trace_graph(architecture: Architecture) -> bytes:
    """Return `FrameStep` as an ONNX model for any frame size, with the weights as named inputs."""
    with torch.random.fork_rng(devices=[]):
        step = FrameStep(RMViT(architecture)).eval().requires_grad_(False)
        for tensor in step.state_dict().values():  # the exporter deduplicates equal tensors
            if tensor.is_floating_point():
                tensor.uniform_(0.001, 0.01)
    frame = torch.zeros(1, 70, 100, 3, dtype=torch.uint8)
    model = trace_to_onnx(step, (frame, *step(frame)[1:]), DYNAMIC_INPUT_AXES, embed_weights=False)
    for port in model.graph.input:
        port.name = port.name.removeprefix("network.")
    for node in model.graph.node:
        node.input[:] = [name.removeprefix("network.") for name in node.input]
    return model.SerializeToString()


def serialize_network(network: RMViT, training: dict[str, Any]) -> Weights:
    """Convert `network` to float16 `Weights`, with `training` as their metadata."""
    limit = float(np.finfo(np.float16).max)
    tensors = {
        name: tensor.detach().cpu().clamp(-limit, limit).half().numpy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
    architecture = network.architecture
    return Weights(tensors, _trace_graph(architecture), msgspec.to_builtins(architecture), training)


def load_network(weights: Weights) -> RMViT:
    """Build a float32 network, in evaluation mode, from `weights`."""
    network = RMViT(parse_struct(Architecture, weights.architecture, "architecture"))
    try:
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.tensors.items()})
    except RuntimeError as error:
        raise InputError("the model's tensors do not match its architecture") from error
    return network.eval()
