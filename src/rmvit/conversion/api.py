"""The public function `rmvit.convert`."""

import inspect
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Never

from rmvit.conversion.batch import convert_directory
from rmvit.conversion.converter import Converter, remove_stale_outputs
from rmvit.conversion.planning import plan_file
from rmvit.conversion.results import BatchError, ProgressCallback, Result
from rmvit.core.errors import InputError, wrap_memory_errors
from rmvit.core.options import (
    CompositingOptions,
    ConversionOptions,
    DespillMode,
    Device,
    FilePath,
    InputOptions,
    MattingOptions,
    OutputOptions,
    check_argument,
    check_path,
)
from rmvit.core.validation import check_known_name


def convert(
    input: FilePath,
    output: FilePath,
    *,
    progress: ProgressCallback | None = None,
    cancel: threading.Event | Callable[[], bool] | None = None,
    background: FilePath | tuple[int, int, int] | None = None,
    matte: FilePath | None = None,
    format: str | None = None,
    quality: int = OutputOptions.quality,
    start: float = InputOptions.start,
    end: float | None = None,
    fps: float = InputOptions.fps,
    blur: float = CompositingOptions.blur,
    choke: int = CompositingOptions.choke,
    feather: float = CompositingOptions.feather,
    despill: DespillMode = CompositingOptions.despill,
    keep: FilePath | None = None,
    drop: FilePath | None = None,
    downsample: float | None = None,
    model: FilePath | None = None,
    device: Device = MattingOptions.device,
    threads: int | None = None,
    overwrite: bool = OutputOptions.overwrite,
    **unknown_options: Never,
) -> Result:
    """Remove or replace the background of a video, an image, an image sequence or a directory.

    Args:
        input: The file, sequence pattern or directory to read.
        output: The path to write, atomically. Its extension selects the format.
        progress: Called in this thread after each frame.
        cancel: An event or a predicate; when set or true, `Cancelled` is raised.
        background: "transparent", "blur", a color, or the path of an image or video. None is
            transparent if the output format has alpha, and otherwise green.
        matte: Path of an additional grayscale matte output.
        format: File extension of a directory's outputs; None selects mp4 and png.
        quality: Quality of lossy encoders, from 0 to 100.
        start: Start of the time range, in seconds.
        end: End of the time range, in seconds; None reads to the end of the input.
        fps: Frame rate of input image sequences.
        blur: Sigma of the background blur, in percent of the frame's longer side.
        choke: Erosion of the matte, in pixels; a negative value dilates it.
        feather: Sigma of the Gaussian blur on the matte, in pixels.
        despill: The screen color to remove from the foreground.
        keep: Path of a mask whose white pixels force alpha to 1.
        drop: Path of a mask whose white pixels force alpha to 0.
        downsample: Network input size over frame size; None limits the longer side to 512 pixels.
        model: Path of a weights file; None selects the bundled weights.
        device: Inference device; "auto" prefers a GPU, except for a single image.
        threads: Maximum number of busy CPU cores; None uses all of them.
        overwrite: Whether existing outputs are replaced.
        unknown_options: Any other keyword is a type error, and an `OptionError` at run time.

    Raises:
        RmvitError: With a one-line message. For a directory, `BatchError` after the last input.
    """
    for name in unknown_options:
        check_known_name(name, inspect.getfullargspec(convert).kwonlyargs, "unknown option")
    check_path("input", input)
    check_path("output", output)
    check_argument("progress", progress, progress is None or callable(progress), "a function")
    is_cancelled: Any = (lambda: False) if cancel is None else getattr(cancel, "is_set", cancel)
    check_argument("cancel", cancel, callable(is_cancelled), "a threading.Event or a function")
    options = ConversionOptions(
        input=InputOptions(start=start, end=end, fps=fps),
        matting=MattingOptions(downsample=downsample, model=model, device=device, threads=threads),
        compositing=CompositingOptions(
            background=background,
            blur=blur,
            choke=choke,
            feather=feather,
            despill=despill,
            keep=keep,
            drop=drop,
        ),
        output=OutputOptions(matte=matte, format=format, quality=quality, overwrite=overwrite),
    )
    start_time = time.monotonic()
    progress = (lambda update: None) if progress is None else progress
    try:
        convert_path = convert_directory if Path(input).is_dir() else _convert_file
        with wrap_memory_errors(f"convert {input}"):
            result = convert_path(Path(input), Path(output), options, progress, is_cancelled)
    except OSError as error:  # from path lookups; readers and writers raise `RmvitError`
        if error.filename is None:
            raise
        raise InputError(f"cannot use {error.filename}: {error.strerror}") from error
    result.seconds = time.monotonic() - start_time
    if result.failures:
        raise BatchError(result)
    return result


def _convert_file(
    input_path: Path,
    output_path: Path,
    options: ConversionOptions,
    progress: ProgressCallback,
    is_cancelled: Callable[[], bool],
) -> Result:
    task = plan_file(input_path, output_path, options.output)
    remove_stale_outputs([task])
    task_result = Converter(options, is_cancelled, image_count=1).convert(task, progress)
    return Result([output_path], task_result.frame_count, device=task_result.device_name)
