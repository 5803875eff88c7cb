"""The network with its downsampler and guided filter, for files that run without rmvit."""

import io
import warnings

import torch
from torch import Tensor, nn

from rmvit.core.geometry import Size
from rmvit.core.options import to_fraction
from rmvit.model.guided_filter import refine_alpha
from rmvit.model.inference import load_inference_network
from rmvit.model.onnx_tracing import DYNAMIC_INPUT_AXES, get_state_axes, trace_to_onnx
from rmvit.model.resize import downsample_images
from rmvit.weights.weights_file import Weights

DYNAMIC_TRACE_SIZE = Size(600, 1000)  # of the example frame, for a graph with dynamic axes


class StandaloneModel(nn.Module):
    """Downsamples a frame by `downsample`, runs the network, and upsamples alpha.

    If `half` is true, the network and its states are float16.
    """

    def __init__(self, weights: Weights, downsample: float, half: bool) -> None:
        super().__init__()
        self.dtype = torch.float16 if half else torch.float32
        self.network = load_inference_network(weights, self.dtype)
        self.downsample = to_fraction(downsample)
        self.eval()

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Map uint8 RGB (1, H, W, 3) and the states to float32 alpha (H, W) and the next states.

        The initial states are zeros, and may have shape (1, C, 1, 1).
        """
        # Cast before the transpose: TensorRT accepts a uint8 tensor only as the input of a Cast.
        downsampled = rgb = frame.float().permute(0, 3, 1, 2) / 255
        if self.downsample < 1:
            # Round in integer arithmetic: unlike `scale_size`, it can be traced.
            numerator, denominator = self.downsample.as_integer_ratio()
            sides = ((2 * n * numerator + denominator) // (2 * denominator) for n in rgb.shape[2:])
            downsampled = downsample_images(rgb, Size(*sides))
        zeros = self.network.create_initial_state(downsampled[None].to(self.dtype))
        expanded = [tensor.expand_as(zero) for tensor, zero in zip(state, zeros, strict=True)]
        prediction = self.network(downsampled[None], expanded)
        alpha = prediction.alpha[0]
        if self.downsample < 1:
            alpha = refine_alpha(downsampled, alpha, rgb, self.network.architecture)
        return alpha.flatten(0, 2), *(tensor.contiguous() for tensor in prediction.state)

    def create_example_inputs(self, size: Size) -> tuple[Tensor, ...]:
        """Return a black frame of `size` and its full-size initial states."""
        frame = torch.zeros(1, *size, 3, dtype=torch.uint8)
        widths = self.network.architecture.state_widths
        _, *state = self(frame, *(torch.zeros(1, n, 1, 1, dtype=self.dtype) for n in widths))
        return frame, *map(torch.zeros_like, state)


def serialize_onnx(model: StandaloneModel, size: Size | None) -> bytes:
    """Return an ONNX file for frames of `size`, or of any size if `size` is None."""
    # Output states have their own dimension names: on the first frame, inputs may be 1x1.
    axes = DYNAMIC_INPUT_AXES | get_state_axes("next_") | {"alpha": {0: "height", 1: "width"}}
    inputs = model.create_example_inputs(size or DYNAMIC_TRACE_SIZE)
    proto = trace_to_onnx(model, inputs, None if size else axes, embed_weights=True)
    # The exporter does not infer the static dimensions of the outputs.
    for port, example in zip(proto.graph.output, model(*inputs), strict=True):
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim):
            if size or axis not in axes[port.name]:
                dimension.dim_value = example.shape[axis]
    proto.metadata_props.add(key="downsample", value=f"{float(model.downsample):g}")
    return proto.SerializeToString()


def serialize_program(model: StandaloneModel, size: Size) -> bytes:
    """Return a `torch.export` (.pt2) file for frames of `size`."""
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(model, model.create_example_inputs(size))
        torch.export.save(program, buffer := io.BytesIO())
    return buffer.getvalue()
