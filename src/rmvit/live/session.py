"""Runs capture, matting and output, each in a thread that never blocks the others.

Only composited frames reach the sink. If an earlier stage fails, it repeats the last one.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from rmvit.core.errors import OptionError
from rmvit.core.geometry import Size
from rmvit.core.options import CompositingOptions, MattingOptions
from rmvit.core.output_paths import check_outputs_writable
from rmvit.live.latest_value_queue import LatestValueQueue
from rmvit.live.matting_stage import MattingStage
from rmvit.live.output_stage import OutputStage
from rmvit.live.retry import RetryingTask
from rmvit.live.status import LiveStatus
from rmvit.media.live_sink import EncodedSink, LiveSink, VirtualCameraSink
from rmvit.media.live_source import CapturedFrame, LiveSource, TimedAudioFrame
from rmvit.pipeline.compositor_factory import CompositorFactory

STATUS_INTERVAL_SECONDS = 0.25
# A source or sink may be blocked on its peer, so only matting is joined without a timeout.
JOIN_TIMEOUT_SECONDS = {"source": 1, "microphone": 1, "matting": None, "sink": 10}


@dataclass(frozen=True)
class LiveOptions:
    """The arguments and options of `rmvit live` that select and configure its source and sink."""

    source: str
    sink: str
    size: Size | None = None
    fps: float | None = None
    microphone: str | None = None
    kilobits: int | None = None
    loop: bool = False
    overwrite: bool = False


class LiveSession:
    """Validates its options on construction. Connections and failures are logged."""

    def __init__(
        self, options: LiveOptions, matting: MattingOptions, compositing: CompositingOptions
    ) -> None:
        compositor_factory = CompositorFactory(compositing)
        if compositing.background == "transparent":
            raise OptionError(
                "background cannot be transparent for a live sink; use `rmvit studio`'s overlay"
            )
        self._options, self._microphone = options, None
        self._source = LiveSource(options.source, options.size, options.fps)
        if options.microphone is not None:
            self._microphone = LiveSource(f"microphone:{options.microphone}")
        self._matting, self._output = MattingStage(matting, compositor_factory), OutputStage()
        self._sink: LiveSink
        if options.sink == "virtual-camera":
            self._sink = VirtualCameraSink()
        else:
            is_on_cuda = self._matting.estimator.is_on_cuda
            self._sink = sink = EncodedSink(options.sink, options.kilobits, is_on_cuda)
            if sink.path:
                inputs = [*compositor_factory.list_files(), matting.weights_path, self._source.path]
                check_outputs_writable([sink.path], inputs, options.overwrite)
        self._captured: LatestValueQueue[CapturedFrame] = LatestValueQueue()
        self._stop_event, self._sink_ready = threading.Event(), threading.Event()
        self._error: Exception | None = None
        tasks = [
            RetryingTask("source", self._capture_source, is_retryable=self._source.path is None),
            RetryingTask("matting", self._composite_frames),
            RetryingTask("sink", self._send_frames, is_retryable=self._sink.can_reconnect),
        ]
        if self._microphone:
            tasks.append(RetryingTask("microphone", self._capture_microphone))
        self._tasks = {task.name: task for task in tasks}

    def get_status(self) -> LiveStatus:
        """Return the current statistics. Thread-safe."""
        dropped_count = self._captured.dropped_count + self._output.queue.dropped_count
        downsample = self._matting.estimator.downsample or 0
        return self._output.statistics.get_status(dropped_count, downsample)

    def stop(self) -> None:
        """Make `run` return. Thread-safe."""
        self._stop_event.set()
        self._captured.close()
        self._output.queue.close()

    def run(self, on_status: Callable[[LiveStatus], None] = lambda status: None) -> None:
        """Block until `stop` or the end of a file, calling `on_status` periodically.

        Raises:
            RmvitError: If a source or sink fails at start-up, or a file fails at any time.
        """
        threads = {
            name: threading.Thread(target=self._run_task, args=(task,), name=name, daemon=True)
            for name, task in self._tasks.items()
        }
        for thread in threads.values():
            thread.start()
        try:
            while threads["sink"].is_alive() and not self._stop_event.is_set():
                threads["sink"].join(STATUS_INTERVAL_SECONDS)
                if self._output.statistics.frame_count:
                    on_status(self.get_status())
        finally:
            self.stop()
            for name, thread in threads.items():
                thread.join(JOIN_TIMEOUT_SECONDS[name])
        if self._error:
            raise self._error

    def _run_task(self, task: RetryingTask) -> None:
        try:
            task.run(self._stop_event)
        except Exception as error:
            self._error = self._error or error
            self.stop()

    def _capture_source(self) -> None:
        source, stop_event = self._source, self._stop_event
        on_audio = None if self._microphone else self._output.audio_frames.append
        while not stop_event.is_set():
            for captured in source.read_frames(self._sink.color_format, stop_event, on_audio):
                description = f"{source.label}, {source.size} at {source.frame_rate:.4g} FPS"
                self._tasks["source"].mark_healthy(description)
                self._captured.put(captured)
                # Unlike a camera or stream, a file can pause while the model is compiled.
                while source.path and not (self._sink_ready.wait(0.1) or stop_event.is_set()):
                    pass
            if not self._options.loop:
                return self._captured.close()

    def _capture_microphone(self) -> None:
        microphone = self._microphone
        assert microphone is not None

        def enqueue_audio(audio_frame: TimedAudioFrame) -> None:
            self._tasks["microphone"].mark_healthy(microphone.label)
            self._output.audio_frames.append(audio_frame)

        microphone.read_audio(self._stop_event, enqueue_audio)

    def _composite_frames(self) -> None:
        for composite in self._matting.process_frames(
            self._captured, self._source, self._sink.color_format, self._stop_event
        ):
            self._tasks["matting"].mark_healthy(self._matting.estimator.device_name)
            self._output.queue.put(composite)
        self._output.queue.close()

    def _expects_audio(self) -> bool:
        source_has_audio = self._source.has_audio and self._tasks["source"].is_healthy
        return self._microphone is not None or source_has_audio

    def _send_frames(self) -> None:
        # The first frame is stale after the model's compilation, so it only gives the size.
        if (first := self._output.queue.get()) is None:
            return
        with self._sink.connect(first.frame.size, self._source.frame_rate) as send_frame:
            self._tasks["sink"].mark_healthy(self._sink.label)
            if not self._sink_ready.is_set():
                self._captured.dropped_count = self._output.queue.dropped_count = 0
                self._sink_ready.set()
            self._output.send_frames(
                send_frame, first, lambda: self._source.frame_rate, self._expects_audio
            )
