"""Mattes and composites the latest captured frame, at a ratio that adapts to the load."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from rmvit.core.frame import ColorFormat
from rmvit.core.options import MattingOptions
from rmvit.core.thread_allocation import CpuQuota, ThreadAllocation
from rmvit.live.downsample_controller import DownsampleController
from rmvit.live.latest_value_queue import LatestValueQueue
from rmvit.matting.streaming import StreamingEstimator
from rmvit.media.live_source import CapturedFrame, LiveSource
from rmvit.pipeline.compositor_factory import CompositorFactory

MAX_BACKGROUND_STEP_SECONDS = 0.25  # so that a video background does not catch up after a stall


class MattingStage:
    def __init__(self, options: MattingOptions, compositor_factory: CompositorFactory) -> None:
        self._options, self._compositor_factory = options, compositor_factory
        thread_count = ThreadAllocation.for_video(options.thread_count).network_threads
        self.estimator = StreamingEstimator(options, thread_count)

    def process_frames(
        self,
        queue: LatestValueQueue[CapturedFrame],
        source: LiveSource,
        color_format: ColorFormat,
        stop_event: threading.Event,
    ) -> Iterator[CapturedFrame]:
        """Yield composites, with their inputs' timestamps, until `queue` is closed.

        Args:
            queue: Captured frames, all of one size.
            source: Gives the frame rate, which is known once the first frame has arrived.
            color_format: The format of the frames and their composites.
            stop_event: Interrupts the pauses that enforce the thread limit.
        """
        if (captured := queue.get()) is None:
            return
        size, estimator, background_time = captured.frame.size, self.estimator, Fraction(0)
        frame_rate = min(source.input_rate, source.frame_rate)  # duplicates are not matted
        controller = DownsampleController(size, self._options.downsample, frame_rate)
        for downsample in controller.levels:
            estimator.precompile(size, downsample)
        estimator.reset()
        quota = CpuQuota(self._options.thread_count)
        with self._compositor_factory.open_compositor(
            size, color_format, transparent=False, blender=estimator.blender
        ) as compositor:
            while captured:
                frame = captured.frame
                estimator.downsample, start_time = controller.downsample, time.monotonic()
                result = compositor(estimator.estimate_matte(replace(frame, time=background_time)))
                elapsed_seconds = time.monotonic() - start_time
                yield replace(captured, frame=replace(result, time=frame.time))
                stop_event.wait(pause_seconds := quota.get_pause_seconds())
                controller.record_frame_time(elapsed_seconds + pause_seconds)
                if captured := queue.get():
                    step = float(captured.frame.time - frame.time)
                    background_time += Fraction(min(max(step, 0.0), MAX_BACKGROUND_STEP_SECONDS))
