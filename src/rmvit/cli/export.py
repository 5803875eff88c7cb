"""`rmvit export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from rmvit.cli.console import print_message
from rmvit.cli.options import ModelOption, OverwriteOption, parse_size
from rmvit.core.options import MattingOptions, OutputOptions


def export(
    output: Annotated[
        Path, Argument(help=".onnx; .pt2 for torch.export; or .safetensors for --model.")
    ],
    downsample: Annotated[
        float | None,
        Option(
            metavar="K", help="Fixed in the file. [default: 0.25, or 512 / --size's longer side]"
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            metavar="WIDTHxHEIGHT",
            help="Accept frames of this size only. [default: any for .onnx, 1920x1080 for .pt2]",
        ),
    ] = None,
    precision: Annotated[Literal["fp32", "fp16"], Option(help="The network's precision.")] = "fp32",
    model: ModelOption = None,
    overwrite: OverwriteOption = OutputOptions.overwrite,
) -> None:
    """Write the model as a file that runs without rmvit."""
    options = MattingOptions(downsample=downsample, model=model)
    frame_size = parse_size(size) if size else None
    from rmvit.model.export import export_model

    summary = export_model(output, options, frame_size, precision == "fp16", overwrite=overwrite)
    print_message(f"{output}: {summary}")
