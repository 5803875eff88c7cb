"""Runs the measurements in subprocesses and assembles the benchmark report."""

import multiprocessing
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rmvit.benchmark.input_clips import write_clip
from rmvit.benchmark.measurements import Candidate
from rmvit.benchmark.timing import FrameTimer, Metrics, time_interleaved
from rmvit.core.geometry import Size
from rmvit.core.options import MattingOptions
from rmvit.core.temporary_directory import TemporaryDirectory
from rmvit.media.factory import open_source
from rmvit.media.video_reader import VideoReader

type PhaseCallback = Callable[[str, int, int], None]  # phase name, completed count, total count
type Table = dict[str, Metrics]  # rows by candidate name

BASELINE_NAME = "RVM"


@contextmanager
def _start_worker() -> Iterator[Callable[..., Any]]:
    """Yield a function that runs a call in a new interpreter, which ignores SIGINT."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        try:
            yield lambda *call: pool.submit(*call).result()
        except BaseException:
            for child in multiprocessing.active_children():
                child.kill()
            raise


def _add_speedups(table: Table) -> Table:
    if BASELINE_NAME not in table:
        return table
    column, baseline_fps = f"x {BASELINE_NAME}", table[BASELINE_NAME]["FPS"]
    return {name: row | {column: row["FPS"] / baseline_fps} for name, row in table.items()}


def _measure_in_memory(
    candidates: dict[str, Candidate],
    video_path: Path,
    size: Size | None,
    frame_count: int,
    progress: PhaseCallback,
) -> tuple[dict[str, str], Table]:
    """Return the report's metadata and the per-frame metrics."""
    entries = {f"Matter.{method}": (candidates["rmvit"], method) for method in ("alpha", "cutout")}
    if BASELINE_NAME in candidates:
        entries[BASELINE_NAME] = candidates[BASELINE_NAME], "alpha"
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_start_worker()) for name in entries}
        timers: dict[str, FrameTimer] = {
            name: partial(workers[name], candidate.time_frames, method, video_path, size)
            for name, (candidate, method) in entries.items()
        }
        table = time_interleaved(timers, frame_count, partial(progress, "frames in memory"))
        metadata = {}
        for name, (candidate, method) in entries.items():
            metadata[name], memory = workers[name](candidate.describe_run, method, video_path, size)
            table[name] |= memory
    return metadata["Matter.alpha"], table


def _measure_files(
    candidates: dict[str, Candidate], clip_path: Path, directory: Path, progress: PhaseCallback
) -> tuple[Table, Table]:
    """Return the stage times and the file-to-file metrics. Outputs go to `directory`."""
    stage_table, file_table = {}, {}
    for index, (name, candidate) in enumerate(candidates.items()):
        progress("file to file", index, len(candidates))
        with _start_worker() as worker:
            warmup = replace(candidate, end_seconds=0.01)  # populates the compilation caches
            worker(warmup.convert_file, clip_path, directory / "warmup.mp4")
            stage_table[name] = worker(candidate.time_stages, clip_path, directory / "stages.mp4")
        start_time = time.perf_counter()
        with _start_worker() as worker:
            row = worker(candidate.convert_file, clip_path, directory / "out.mp4")
            seconds = time.perf_counter() - start_time
        frames = row.pop("frames")
        file_table[name] = {"frames": frames, "seconds": seconds, "FPS": frames / seconds, **row}
    return stage_table, file_table


def run_benchmark(
    video_path: Path,
    size: Size | None,
    frame_count: int,
    options: MattingOptions,
    baseline_path: Path | None,
    progress: PhaseCallback,
) -> dict[str, Any]:
    """Time frames in memory, each pipeline stage, and a file-to-file conversion.

    Args:
        video_path: The input. If it is not a video, is too short or must be resized, the file
            measurements use a clip encoded from its first frames.
        size: Frame size to crop and scale to; None keeps the input's.
        frame_count: Number of frames to time.
        options: The weights, downsample factor, device and thread limit.
        baseline_path: RVM's ONNX file, to measure in the same run.
        progress: Called with the phase name, the completed count and the total count.

    Returns:
        The JSON report: metadata, and the tables "results", "stages" and "files".
    """
    source = open_source(video_path)
    is_long_enough = (source.frame_count or 0) >= frame_count
    use_original = isinstance(source, VideoReader) and not size and is_long_enough
    end_seconds = float(frame_count / source.frame_rate) if use_original else None
    candidates = {"rmvit": Candidate(options, end_seconds)}
    if baseline_path:
        candidates[BASELINE_NAME] = Candidate(options, end_seconds, baseline_path)
    metadata, frame_table = _measure_in_memory(candidates, video_path, size, frame_count, progress)
    with TemporaryDirectory(Path(tempfile.gettempdir()), "rmvit-bench") as directory:
        clip_path = video_path if use_original else directory / "clip.mp4"
        if not use_original:
            with _start_worker() as worker:  # later workers would inherit this process's peak RSS
                worker(write_clip, video_path, size, frame_count, clip_path)
        stage_table, file_table = _measure_files(candidates, clip_path, directory, progress)
    return {
        "size": metadata["size"],
        "k": options.downsample,
        "threads": options.thread_count,
        "device": metadata["device"],
        "results": _add_speedups(frame_table),
        "stages": stage_table,
        "files": _add_speedups(file_table),
    }
