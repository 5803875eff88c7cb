"""Exports a model as an ONNX file, a `torch.export` program, or an rmvit weights file."""

from pathlib import Path

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import OptionError
from rmvit.core.geometry import FULL_HD_DOWNSAMPLE, MAX_VIDEO_SIDE, Size, get_default_downsample
from rmvit.core.options import MattingOptions
from rmvit.core.output_paths import check_outputs_writable
from rmvit.model.serialization import load_network, serialize_network
from rmvit.model.standalone import StandaloneModel, serialize_onnx, serialize_program
from rmvit.weights.weights_file import Weights

FULL_HD_SIZE = Size(1080, 1920)


def export_model(
    output: Path, options: MattingOptions, size: Size | None, half: bool, *, overwrite: bool = False
) -> str:
    """Export the model that `options` selects.

    Args:
        output: Output file; its extension (.onnx, .pt2 or .safetensors) selects the format.
        options: Supplies the weights and the downsample factor.
        size: Fixed frame size in pixels. None means any size for .onnx and 1920x1080 for .pt2.
        half: Use float16 for the network and its states.
        overwrite: Replace `output` if it exists.

    Returns:
        A one-line description of the file.
    """
    if (extension := output.suffix.lower()) not in (".onnx", ".pt2", ".safetensors"):
        raise OptionError(f"unknown export format for {output}: use .onnx, .pt2 or .safetensors")
    check_outputs_writable([output], [options.weights_path], overwrite)
    weights = Weights.read(options.weights_path)
    if extension == ".safetensors":
        if size or options.downsample or half:
            raise OptionError("size, downsample and precision do not apply to a .safetensors file")
        serialize_network(load_network(weights), weights.training).write(output)
        return "weights for --model"

    downsample = options.downsample or (
        get_default_downsample(size) if size else FULL_HD_DOWNSAMPLE
    )
    size = size or (FULL_HD_SIZE if extension == ".pt2" else None)
    if size and (max(size) > MAX_VIDEO_SIDE or min(size) * downsample < 1):
        raise OptionError(
            f"each side must be from 1 / downsample to {MAX_VIDEO_SIDE} pixels, "
            f"got size {size} with downsample {downsample:.3g}"
        )
    model = StandaloneModel(weights, downsample, half)
    if size and extension == ".pt2":
        write_atomically(output, serialize_program(model, size))
    else:
        write_atomically(output, serialize_onnx(model, size))
    frames = f"{size} frames" if size else "frames of any size"
    return f"{'fp16' if half else 'fp32'}, k = {downsample:.3g}, for {frames}"
