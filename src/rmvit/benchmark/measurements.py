"""Time and memory measurements. Each runs in a separate process, to isolate its peak memory."""

import functools
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rmvit.benchmark.input_clips import load_frames
from rmvit.benchmark.timing import FrameTimer, Metrics, create_frame_timer
from rmvit.conversion.converter import Converter
from rmvit.conversion.planning import ConversionTask
from rmvit.core.geometry import Size
from rmvit.core.options import ConversionOptions, InputOptions, MattingOptions, OutputOptions
from rmvit.core.output_paths import OutputPath
from rmvit.evaluation.rvm_baseline import RvmBaseline, RvmEstimator
from rmvit.matting.estimator import MatteEstimator
from rmvit.matting.matter import Matter
from rmvit.media.factory import open_sink
from rmvit.media.sink import SinkConfig

STAGE_NAMES = ("decode", "shrink", "network", "composite", "encode")  # keys in the JSON report
STAGE_FRAME_COUNT = 30
STAGE_WARMUP_FRAME_COUNT = 10  # not timed: code is loading and the encoder is filling its queue


def _measure_peak_memory(excluded_bytes: int = 0) -> Metrics:
    """Return the peak resident set size in MiB, or no metric on Windows."""
    if sys.platform == "win32":
        return {}
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return {"peak MB": (peak_bytes - excluded_bytes) // 2**20}


@dataclass(frozen=True)
class Candidate:
    """A picklable model configuration to measure.

    Attributes:
        options: The weights, downsample factor, device and thread limit.
        end_seconds: End of the time range that is read from files; None reads all of it.
        baseline_path: RVM's ONNX file, to measure instead of rmvit's network.
    """

    options: MattingOptions
    end_seconds: float | None = None
    baseline_path: Path | None = None

    def time_frames(
        self, method_name: str, video_path: Path, size: Size | None, frame_count: int
    ) -> list[float]:
        """Return the milliseconds of each of `frame_count` calls to "alpha" or "cutout"."""
        return self._get_timer(method_name, video_path, size)[0](frame_count)

    def describe_run(
        self, method_name: str, video_path: Path, size: Size | None
    ) -> tuple[dict[str, str], Metrics]:
        """After `time_frames`, return the size and device, and the peak memory without inputs."""
        _, metadata, preloaded_bytes = self._get_timer(method_name, video_path, size)
        return metadata, _measure_peak_memory(preloaded_bytes)

    def convert_file(self, clip_path: Path, output_path: Path) -> Metrics:
        """Convert `clip_path`, and return the frame count and the peak memory."""
        converter, estimator = self._create_converter()
        task = ConversionTask(clip_path, (OutputPath(output_path),))
        result = converter.convert(task, estimator=estimator)
        return {"frames": result.frame_count, **_measure_peak_memory()}

    def time_stages(self, clip_path: Path, output_path: Path) -> Metrics:
        """Return each stage's mean milliseconds per frame, run sequentially on one thread."""
        single_threaded = replace(self, options=replace(self.options, threads=1))
        converter, estimator = single_threaded._create_converter()
        source, times_ms = converter.open_input(clip_path), defaultdict(list)
        config = SinkConfig.for_output(
            OutputPath(output_path),
            source,
            quality=OutputOptions.quality,
            threads=1,
            use_gpu_encoder=estimator.is_on_cuda,
        )
        color_format = config.format.select_color_format(source.color_format)

        def time_call[T](stage: str, function: Callable[..., T], *arguments: object) -> T:
            start_time = time.perf_counter()
            result = function(*arguments)
            times_ms[stage].append(1000 * (time.perf_counter() - start_time))
            return result

        with ExitStack() as stack:
            sink = stack.enter_context(closing(open_sink(config)))
            compositor = stack.enter_context(
                converter.compositor_factory.open_compositor(
                    source.size, color_format, False, estimator.blender
                )
            )
            frames = source.read_frames(color_format, with_network_rgb=True)
            stack.callback(frames.close)
            for _ in range(STAGE_WARMUP_FRAME_COUNT + STAGE_FRAME_COUNT):
                if (frame := time_call("decode", next, frames, None)) is None:
                    times_ms["decode"].pop()
                    break
                frame = time_call("shrink", estimator.preprocess_frame, frame)
                matte = time_call("network", estimator.estimate_matte, frame)
                time_call("encode", sink.write, time_call("composite", compositor, matte))
        return {
            name: float(np.mean(times_ms[name][STAGE_WARMUP_FRAME_COUNT:] or times_ms[name][-1:]))
            for name in STAGE_NAMES
        }

    def _load_baseline(self) -> RvmBaseline | None:
        if self.baseline_path is None:
            return None
        return RvmBaseline(self.baseline_path, self.options.downsample, self.options.threads)

    def _create_converter(self) -> tuple[Converter, MatteEstimator]:
        options = ConversionOptions(
            input=InputOptions(end=self.end_seconds),
            matting=self.options,
            output=OutputOptions(overwrite=True),
        )
        converter = Converter(options, lambda: False, image_count=0)
        if baseline := self._load_baseline():
            return converter, RvmEstimator(baseline, self.options)
        return converter, converter.create_estimator(is_still=False)

    @functools.cache  # noqa: B019  # each call unpickles a new, equal instance in the worker
    def _get_timer(
        self, method_name: str, video_path: Path, size: Size | None
    ) -> tuple[FrameTimer, dict[str, str], int]:
        """Return the timer, the report's metadata and the bytes of the preloaded frames."""
        model = self._load_baseline() or Matter(**vars(self.options))
        frames = load_frames(video_path, size)
        metadata = {"size": str(Size.from_array(frames[0])), "device": getattr(model, "device", "")}
        timer = create_frame_timer(getattr(model, method_name), frames)
        return timer, metadata, len(frames) * frames[0].nbytes
