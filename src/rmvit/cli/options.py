"""Option types and helpers shared by several subcommands."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import OptionError
from rmvit.core.geometry import Size
from rmvit.core.options import DespillMode, Device

BlurOption = Annotated[float, Option(metavar="0.2-10", help="The strength of --background blur.")]
ChokeOption = Annotated[int, Option(metavar="PIXELS", help="Erode the matte; dilate if negative.")]
FeatherOption = Annotated[float, Option(metavar="PIXELS", help="Blur the matte with this sigma.")]
DespillOption = Annotated[
    DespillMode, Option(help="Remove green or blue screen spill from the foreground.")
]
KeepOption = Annotated[
    Path | None, Option(metavar="MASK", help="Force alpha to 1 where this image or video is white.")
]
DropOption = Annotated[
    Path | None, Option(metavar="MASK", help="Force alpha to 0 where this image or video is white.")
]
ModelOption = Annotated[
    Path | None, Option(metavar="FILE", help="Weights from `rmvit train`. [default: bundled]")
]
DownsampleOption = Annotated[
    float | None,
    Option(
        metavar="K",
        help="Network input size divided by frame size. [default: 512 / longer side]",
    ),
]
DeviceOption = Annotated[
    Device, Option("--device", help="The inference device. auto prefers a GPU.")
]
ThreadsOption = Annotated[
    int | None, Option(metavar="N", help="Maximum number of busy CPU cores. [default: all]")
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
PeerOption = Annotated[
    Path | None, Option("--peer", metavar="FILE", help="RVM's rvm_mobilenetv3_fp32.onnx.")
]
JsonOption = Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JSON.")]
LayoutOption = Annotated[str, Option(help="The directory layout of the dataset.")]
MatchOption = Annotated[str, Option(metavar="PATTERN", help="Use only clips whose names match.")]


def parse_size(text: str) -> Size:
    """Parse WIDTHxHEIGHT, in pixels. Raises `OptionError` unless both are from 1 to 9999."""
    if not (match := re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3})", text.lower())):
        raise OptionError(f"size must be WIDTHxHEIGHT, such as 1920x1080, got {text!r}")
    return Size(int(match[2]), int(match[1]))


def write_json(path: Path | None, results: object) -> None:
    """Write `results` to `path` atomically, unless `path` is None."""
    if path:
        write_atomically(path, json.dumps(results, indent=1).encode() + b"\n")
