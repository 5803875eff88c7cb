"""ONNX conversion. This is the only module that uses PyTorch's legacy TorchScript exporter.

The legacy exporter takes a second; the one built on `torch.export` takes a minute.
"""

import io
import warnings
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from rmvit.core.geometry import STATE_NAMES, STATE_STRIDES
from rmvit.weights.weights_file import DEFAULT_INPUT_PORTS

if TYPE_CHECKING:
    import onnx

type DynamicAxes = dict[str, dict[int, str]]  # port name -> axis -> dimension name


def get_state_axes(prefix: str = "") -> DynamicAxes:
    """Return the spatial axes of the state ports, with `prefix` on port and dimension names."""
    return {
        prefix + name: {2: f"{prefix}height{stride}", 3: f"{prefix}width{stride}"}
        for name, stride in zip(STATE_NAMES, STATE_STRIDES, strict=True)
    }


DYNAMIC_INPUT_AXES = {"frame": {1: "height", 2: "width"}, **get_state_axes()}


def trace_to_onnx(
    module: nn.Module,
    example_inputs: tuple[Tensor, ...],
    dynamic_axes: DynamicAxes | None,
    *,
    embed_weights: bool,
) -> "onnx.ModelProto":
    """Trace `module` into an ONNX model of opset 18.

    Args:
        module: Maps a frame and the recurrent states to alpha and the next states.
        example_inputs: The frame and states to trace with.
        dynamic_axes: Axes whose length may vary, or None for static shapes.
        embed_weights: Store the weights in the model. If false, they become named inputs.
    """
    import onnx

    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # deprecation and tracer warnings
        torch.onnx.export(
            module,
            example_inputs,
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            export_params=embed_weights,
            do_constant_folding=False,
            input_names=list(DEFAULT_INPUT_PORTS),
            output_names=["alpha", *(f"next_{name}" for name in STATE_NAMES)],
            dynamic_axes=dynamic_axes,
        )
    return onnx.load_from_string(buffer.getvalue())
