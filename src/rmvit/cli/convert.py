"""`rmvit convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rmvit
from rmvit.cli.console import print_error, print_message, show_progress_bar
from rmvit.cli.options import (
    BlurOption,
    ChokeOption,
    DespillOption,
    DeviceOption,
    DownsampleOption,
    DropOption,
    FeatherOption,
    KeepOption,
    ModelOption,
    OverwriteOption,
    ThreadsOption,
)
from rmvit.conversion.results import BatchError, Progress, Result
from rmvit.core.options import CompositingOptions, InputOptions, MattingOptions, OutputOptions


def convert(
    input: Annotated[
        Path, Argument(help="A video, an image, a pattern such as in/%04d.png, or a directory.")
    ],
    output: Annotated[
        Path,
        Argument(
            help="With alpha: .mov, .webm, .png, .webp. Without: .mp4, .mkv, .jpg, .gif. "
            "Or a pattern, or a directory."
        ),
    ],
    background: Annotated[
        str | None,
        Option(
            metavar="COLOUR|blur|transparent|FILE",
            help="The new background. [default: transparent if OUTPUT has alpha, else green]",
        ),
    ] = None,
    matte: Annotated[
        Path | None, Option(help="Also write the matte; .mkv and .png are lossless.")
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="EXTENSION", help="Output format for a directory. [default: mp4 and png]"),
    ] = None,
    quality: Annotated[
        int, Option(metavar="0-100", help="Lossy encoder quality; higher gives larger files.")
    ] = OutputOptions.quality,
    start: Annotated[float, Option(metavar="SECONDS", help="Start time.")] = InputOptions.start,
    end: Annotated[float | None, Option(metavar="SECONDS", help="End time.")] = None,
    fps: Annotated[
        float, Option(metavar="RATE", help="The frame rate of an input image sequence.")
    ] = InputOptions.fps,
    blur: BlurOption = CompositingOptions.blur,
    choke: ChokeOption = CompositingOptions.choke,
    feather: FeatherOption = CompositingOptions.feather,
    despill: DespillOption = CompositingOptions.despill,
    keep: KeepOption = None,
    drop: DropOption = None,
    downsample: DownsampleOption = None,
    model: ModelOption = None,
    device: DeviceOption = MattingOptions.device,
    threads: ThreadsOption = None,
    overwrite: OverwriteOption = OutputOptions.overwrite,
) -> None:
    """Cut the people out of a video, an image or a directory."""
    try:
        with show_progress_bar() as update_bar:

            def report_progress(update: Progress) -> None:
                prefix = f"{update.number}/{update.inputs} " * (update.inputs > 1)
                detail = f"{update.fps:.1f} FPS on {update.device}"
                update_bar(prefix + update.input.name, update.frames, update.total, detail)

            result = rmvit.convert(
                input,
                output,
                progress=report_progress,
                background=background,
                matte=matte,
                format=format,
                quality=quality,
                start=start,
                end=end,
                fps=fps,
                blur=blur,
                choke=choke,
                feather=feather,
                despill=despill,
                keep=keep,
                drop=drop,
                downsample=downsample,
                model=model,
                device=device,
                threads=threads,
                overwrite=overwrite,
            )
        _print_summary(result, output)
    except BatchError as error:
        _print_summary(error.result, output)
        for failure in error.result.failures.values():
            print_error(failure)
        raise


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _print_summary(result: Result, output: Path) -> None:
    files = "" if result.outputs == [output] else f"{_format_count(len(result.outputs), 'file')}, "
    speed = f" ({result.frames / result.seconds:.1f} FPS)" * (result.frames > 1)
    frames = _format_count(result.frames, "frame")
    print_message(f"{output}: {files}{frames} in {result.seconds:.1f} s{speed} on {result.device}")
    if result.skipped:
        print_message(
            f"skipped {_format_count(len(result.skipped), 'file')} that a previous run completed"
        )
    for link in filter(Path.is_dir, result.ignored):
        print_message(f"ignored {link}: it links to one of its ancestors or to an output directory")
    if ignored_files := [path for path in result.ignored if not path.is_dir()]:
        print_message(
            f"ignored {_format_count(len(ignored_files), 'file')} of unsupported types, "
            f"such as {ignored_files[0]}"
        )
