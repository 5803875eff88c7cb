"""Executes one `ConversionTask`: a video, a still image or an image sequence."""

import logging
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from rmvit.conversion.planning import ConversionTask
from rmvit.conversion.results import Progress, ProgressCallback, TaskResult
from rmvit.core.errors import InputError, raise_if_cancelled
from rmvit.core.options import ConversionOptions, to_fraction
from rmvit.core.output_paths import (
    FileIdentity,
    check_no_output_is_input,
    get_file_identities,
    list_input_files,
)
from rmvit.core.temporary_directory import remove_stale_directories
from rmvit.core.thread_allocation import ThreadAllocation, limit_library_threads
from rmvit.matting.estimator import MatteEstimator
from rmvit.matting.streaming import StreamingEstimator
from rmvit.media import formats
from rmvit.media.factory import open_sink, open_source
from rmvit.media.sink import Sink, SinkConfig, SinkContent
from rmvit.media.source import Source, TimeRange
from rmvit.pipeline.compositor_factory import CompositorFactory, InputTiming
from rmvit.pipeline.stages import run_pipeline

logger = logging.getLogger(__name__)


def remove_stale_outputs(tasks: Iterable[ConversionTask]) -> None:
    """Delete the temporary files that killed processes left beside the outputs of `tasks`."""
    for directory in {output.path.parent for task in tasks for output in task.output_paths}:
        remove_stale_directories(directory)


@dataclass
class PreparedTask:
    """A validated task with its source open. `close` deletes any unpublished output."""

    task: ConversionTask
    source: Source
    estimator: MatteEstimator
    sinks: list[Sink] = field(default_factory=list)
    frame_count: int = 0

    def close(self) -> None:
        with ExitStack() as stack:
            for sink in self.sinks:
                stack.callback(sink.close)


class Converter:
    """Holds the state that tasks share. `write_outputs` may run in several threads at once.

    Args:
        options: Options of every task. Output paths come from the task.
        is_cancelled: Polled after each frame; True raises `Cancelled`.
        image_count: Number of inputs with an image extension, which sets their concurrency.
    """

    def __init__(
        self, options: ConversionOptions, is_cancelled: Callable[[], bool], image_count: int
    ) -> None:
        thread_count = options.matting.thread_count
        limit_library_threads(thread_count)
        self.options, self.is_cancelled = options, is_cancelled
        self.compositor_factory = CompositorFactory(options.compositing, options.input.frame_rate)
        # The files that every task reads. Version 1 manifest digests depend on this order.
        self.shared_files = self.compositor_factory.list_files()
        self.shared_files += list_input_files(options.matting.weights_path)
        self._protected_files = get_file_identities(self.shared_files)
        self.image_threads = ThreadAllocation.for_stills(thread_count, image_count)
        self._video_threads = ThreadAllocation.for_video(thread_count)
        self._input_count = 1
        self._input_directories: dict[FileIdentity, Path] = {}
        self._is_recorded: Callable[[Path], bool] = lambda path: False

    def configure_batch(
        self,
        input_directories: list[Path],
        input_paths: list[Path],
        is_recorded: Callable[[Path], bool],
    ) -> None:
        """Protect `input_paths`, and the files in `input_directories` unless `is_recorded`."""
        self._input_directories = {
            identity: path for path in input_directories for identity in get_file_identities([path])
        }
        self._input_count, self._is_recorded = len(input_paths), is_recorded
        self._protected_files |= get_file_identities(input_paths)

    def convert(
        self,
        task: ConversionTask,
        progress: ProgressCallback | None = None,
        estimator: MatteEstimator | None = None,
    ) -> TaskResult:
        """Validate, write and publish the outputs of `task`.

        Args:
            task: The input and output paths.
            progress: Called in this thread after each frame.
            estimator: Replaces the estimator that `create_estimator` would return.
        """
        return self.complete_task(self.prepare_task(task, estimator), progress)

    def open_input(self, path: Path) -> Source:
        """Open `path` with the time range and frame rate of `options.input`."""
        options = self.options.input
        end = None if options.end is None else to_fraction(options.end)
        time_range = TimeRange(to_fraction(options.start), end)
        threads = self._video_threads.decoder_threads
        return open_source(path, time_range, options.frame_rate, threads)

    def create_estimator(self, is_still: bool) -> StreamingEstimator:
        """Create an estimator for one input, with the thread allocation for its type."""
        threads, options = self._get_thread_allocation(is_still), self.options.matting
        is_single_image = is_still and self._input_count == 1
        if is_single_image and options.device == "auto":
            logger.debug("device auto: using the CPU, as one image does not amortize loading torch")
            options = replace(options, device="cpu")
        return StreamingEstimator(
            options, threads.network_threads, threads.concurrent_input_count, is_single_image
        )

    def prepare_task(
        self, task: ConversionTask, estimator: MatteEstimator | None = None
    ) -> PreparedTask:
        """Open the input and validate the output paths, without writing anything."""
        source = self.open_input(task.input_path)
        # `source.frame_count` is an estimate, so twice its value serves as the upper bound.
        self._check_outputs(task, source, 2 * (source.frame_count or 0) or sys.maxsize)
        return PreparedTask(task, source, estimator or self.create_estimator(source.is_still))

    def complete_task(
        self, prepared: PreparedTask, progress: ProgressCallback | None
    ) -> TaskResult:
        """Write and publish in this thread, polling for cancellation after each frame."""

        def report_progress(update: Progress) -> None:
            if progress:
                progress(update)
            raise_if_cancelled(self.is_cancelled)

        with closing(prepared):
            self.write_outputs(prepared, report_progress)
            return self.publish_outputs(prepared)

    def write_outputs(self, prepared: PreparedTask, progress: ProgressCallback) -> None:
        """Write every frame to temporary paths. `progress` may raise to abort."""
        task, source, estimator = prepared.task, prepared.source, prepared.estimator
        format = formats.get_format_for_path(task.output_paths[0].path)
        is_transparent = self.compositor_factory.is_transparent(format, task.output_paths[0].path)
        has_background_alpha = self.compositor_factory.keeps_background_alpha(format)
        content: SinkContent = "cutout" if is_transparent or has_background_alpha else "composite"
        timing = InputTiming(to_fraction(self.options.input.start), source.frame_rate)
        color_format = format.select_color_format(source.color_format)
        threads = self._get_thread_allocation(source.is_still)
        logger.debug("converting %s on %s with %s", source.path, estimator.device_name, threads)
        with ExitStack() as stack:
            compositor = stack.enter_context(
                self.compositor_factory.open_compositor(
                    source.size,
                    color_format,
                    is_transparent,
                    estimator.blender,
                    with_background_alpha=has_background_alpha,
                    input_timing=timing,
                )
            )
            for index, output in enumerate(task.output_paths):
                config = SinkConfig.for_output(
                    output,
                    source,
                    quality=self.options.output.quality,
                    threads=threads.get_threads_per_encoder(len(task.output_paths)),
                    content="matte" if index else content,
                    use_gpu_encoder=estimator.is_on_cuda,
                )
                prepared.sinks.append(open_sink(config))
            frames = source.read_frames(color_format, with_network_rgb=True)
            stack.callback(frames.close)
            start_time = time.monotonic()
            for frame in stack.enter_context(
                run_pipeline(frames, estimator, compositor, threads.prefetch_stage_count)
            ):
                for sink in prepared.sinks:
                    is_matte = sink.config.content == "matte"
                    sink.write(frame.select_subject_alpha() if is_matte else frame)
                prepared.frame_count += 1
                progress(self._build_progress(prepared, time.monotonic() - start_time))
            if not prepared.frame_count:
                start_seconds = self.options.input.start
                raise InputError(f"{source.path} has no frames from {start_seconds:g} s on")
            for sink in prepared.sinks:
                sink.finish()

    def publish_outputs(self, prepared: PreparedTask) -> TaskResult:
        """Rename the written outputs to their final paths."""
        raise_if_cancelled(self.is_cancelled)
        # Check again: the frame count is now exact, and an output path may have been created.
        self._check_outputs(prepared.task, prepared.source, prepared.frame_count)
        for sink in prepared.sinks:
            sink.publish()
        return TaskResult(prepared.frame_count, prepared.estimator.device_name)

    def _get_thread_allocation(self, is_still: bool) -> ThreadAllocation:
        return self.image_threads if is_still else self._video_threads

    def _build_progress(self, prepared: PreparedTask, elapsed_seconds: float) -> Progress:
        source, frame_count = prepared.source, prepared.frame_count
        return Progress(
            input=source.path,
            frames=frame_count,
            total=source.frame_count and max(frame_count, source.frame_count),
            fps=frame_count / max(elapsed_seconds, 1e-6),
            device=prepared.estimator.device_name,
            number=prepared.task.index + 1,
            inputs=self._input_count,
        )

    def _check_outputs(self, task: ConversionTask, source: Source, max_frame_count: int) -> None:
        """Raise if an output has an unsupported format or would replace a protected file."""
        main_output, *mattes = outputs = task.output_paths
        format = formats.get_format_for_path(main_output.path)
        self.compositor_factory.is_transparent(format, main_output.path)
        for matte in mattes:
            formats.get_format_for_path(matte.path)
            matte.check_distinct(main_output)
        input_files = get_file_identities(list_input_files(task.input_path))
        check_no_output_is_input(outputs, self._protected_files | input_files)
        frame_numbers = range(source.first_number, source.first_number + max_frame_count)
        for output in outputs:
            if self._input_directories:
                output.check_no_originals(self._input_directories, self._is_recorded)
            output.check_no_unknown_frames(frame_numbers, self._is_recorded)
        for output in outputs:
            output.check_writable(self.options.output.overwrite)
