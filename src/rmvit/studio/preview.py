"""Renders one session's camera frames and file previews. All methods block."""

import time
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from rmvit.compositing.backgrounds import VideoRenderer
from rmvit.compositing.compositor import Compositor
from rmvit.compositing.matte import Matte
from rmvit.core.frame import RGB, Frame
from rmvit.core.geometry import limit_size
from rmvit.core.options import CompositingOptions, MattingOptions, to_fraction
from rmvit.core.resize import resize_image
from rmvit.matting.streaming import StreamingEstimator
from rmvit.media.formats import OutputFormat
from rmvit.pipeline.compositor_factory import CompositorFactory
from rmvit.studio.protocol import MAX_FRAME_SIDE, View, decode_camera_frame, encode_preview
from rmvit.studio.timeline import Timeline

MAX_BACKGROUND_STEP_SECONDS = 0.25  # so that a video background does not catch up after a pause


class PreviewRenderer:
    """The camera and the file preview have separate recurrent states."""

    def __init__(self, matting: MattingOptions) -> None:
        self._thread_count = matting.thread_count
        self._camera_estimator = StreamingEstimator(matting, self._thread_count)
        self._file_estimator = StreamingEstimator(matting, self._thread_count)
        self._cached_matte: tuple[tuple[Path, Fraction], Matte] | None = None
        self._exit_stack, self._compositors = ExitStack(), dict[object, Compositor]()
        self._background_time = self._last_frame_time = 0.0
        self.set_options(CompositingOptions())

    def set_options(self, compositing: CompositingOptions, show_matte: bool = False) -> None:
        self._factory = CompositorFactory(compositing)
        is_transparent = compositing.background == "transparent"
        self._view: View = "matte" if show_matte else "cutout" if is_transparent else "composite"
        self.close_compositors()

    def close_compositors(self) -> None:
        """Release the background. The next frame reopens it, at time 0."""
        self._exit_stack.close()
        self._compositors, self._background_time = {}, 0.0

    def _get_compositor(
        self, matte: Matte, estimator: StreamingEstimator, view: View
    ) -> Compositor:
        size, transparent = matte.frame.size, view != "composite"
        if (key := (size, transparent, estimator)) not in self._compositors:
            self._compositors[key] = self._exit_stack.enter_context(
                self._factory.open_compositor(size, RGB, transparent, estimator.blender)
            )
        return self._compositors[key]

    def render_camera_frame(self, jpeg: bytes, with_cutout: bool) -> tuple[bytes, bytes | None]:
        """Return the encoded preview and, if `with_cutout`, the encoded cutout for the overlay."""
        now, estimator = time.monotonic(), self._camera_estimator
        if self._compositors:
            self._background_time += min(now - self._last_frame_time, MAX_BACKGROUND_STEP_SECONDS)
        self._last_frame_time, timestamp = now, to_fraction(self._background_time)
        frame = Frame((decode_camera_frame(jpeg),), time=timestamp, duration=Fraction(1, 30))
        matte = estimator.estimate_matte(frame)
        previews = {
            view: encode_preview(self._get_compositor(matte, estimator, view)(matte), view)
            for view in dict.fromkeys((self._view, "cutout" if with_cutout else self._view))
        }
        return previews[self._view], previews["cutout"] if with_cutout else None

    def render_file_frame(
        self, timeline: Timeline, seconds: float, background: Timeline | None, format: OutputFormat
    ) -> bytes:
        """Return the encoded preview, with the original, of the frame displayed at `seconds`.

        `background` is the timeline of the options' background, if that is a file. It keeps its
        transparency if `format` can store it.
        """
        timestamp, estimator = timeline.find_timestamp(to_fraction(seconds)), self._file_estimator
        if not self._cached_matte or self._cached_matte[0] != (timeline.path, timestamp):
            frame = timeline.read_frame(timestamp, self._thread_count)
            estimator.reset()
            matte = estimator.estimate_matte(replace(frame, time=Fraction(0)))
            self._cached_matte = (timeline.path, timestamp), matte
        matte, view = self._cached_matte[1], self._view
        compositor = self._get_compositor(matte, estimator, view)
        if background and not background.is_still and compositor.render_background:
            # Seek, because the compositor's own renderer would decode every earlier frame.
            background_timestamp = background.find_looped_timestamp(timestamp)
            image = background.read_frame(background_timestamp, self._thread_count)
            compositor = replace(compositor, render_background=VideoRenderer(iter([image])))
        if view == "composite" and self._factory.keeps_background_alpha(format):
            compositor, view = replace(compositor, with_background_alpha=True), "cutout"
        result = _limit_frame_size(compositor(matte))
        return encode_preview(result, view, _limit_frame_size(matte.frame))


def _limit_frame_size(frame: Frame) -> Frame:
    size = limit_size(frame.size, MAX_FRAME_SIDE)
    alpha = None if frame.alpha is None else resize_image(frame.alpha, size)
    return Frame((resize_image(frame.planes[0], size),), alpha=alpha)
