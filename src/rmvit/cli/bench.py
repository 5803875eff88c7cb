"""`rmvit bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rmvit.cli.console import escape_control_characters, print_table, show_progress_bar
from rmvit.cli.options import (
    DeviceOption,
    JsonOption,
    ModelOption,
    OverwriteOption,
    PeerOption,
    ThreadsOption,
    parse_size,
    write_json,
)
from rmvit.core.errors import OptionError
from rmvit.core.geometry import FULL_HD_DOWNSAMPLE
from rmvit.core.options import MattingOptions, OutputOptions

TABLE_TITLES = {
    "results": "Frames in memory",
    "stages": "A frame's stages on one thread, in ms",
    "files": "File to file, with start-up",
}


def bench(
    video: Annotated[
        Path | None, Argument(help="The input video. [default: the bundled sample at 1080p]")
    ] = None,
    peer: PeerOption = None,
    size: Annotated[
        str | None, Option(metavar="WIDTHxHEIGHT", help="Crop and scale the input to this size.")
    ] = None,
    downsample: Annotated[
        float, Option(metavar="K", help="The downsample factor of rmvit and the peer.")
    ] = FULL_HD_DOWNSAMPLE,
    frames: Annotated[int, Option(min=1, help="The number of frames to time.")] = 100,
    json: JsonOption = None,
    chart: Annotated[Path | None, Option(metavar="FILE", help="Also write an SVG chart.")] = None,
    model: ModelOption = None,
    device: DeviceOption = MattingOptions.device,
    threads: ThreadsOption = None,
    overwrite: OverwriteOption = OutputOptions.overwrite,
) -> None:
    """Time frames in memory, each stage, and file to file, optionally against RVM."""
    from rmvit.benchmark.chart import draw_chart
    from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH
    from rmvit.benchmark.runner import run_benchmark
    from rmvit.core.atomic_write import write_atomically
    from rmvit.core.output_paths import check_outputs_writable, list_input_files

    options = MattingOptions(downsample=downsample, model=model, device=device, threads=threads)
    if chart and chart.suffix.lower() != ".svg":
        raise OptionError(f"--chart must end in .svg, got {chart}")
    size, video = size or (None if video else "1920x1080"), video or SAMPLE_VIDEO_PATH
    check_outputs_writable(
        [json, chart], [*list_input_files(video), peer, options.weights_path], overwrite
    )
    with show_progress_bar() as update_bar:

        def show_phase(phase: str, completed: int, total: int) -> None:
            update_bar(phase, completed, total, "")

        frame_size = parse_size(size) if size else None
        report = run_benchmark(video, frame_size, frames, options, peer, show_phase)
    write_json(json, report)
    if chart:
        write_atomically(chart, draw_chart(report))
    heading = ", ".join(f"{key} {report[key]}" for key in ("size", "k", "threads", "device"))
    print(escape_control_characters(heading))
    for key, title in TABLE_TITLES.items():
        print(f"\n{title}")
        print_table(report[key])
