"""Causal matte estimation, with a recurrent state that is reset at scene cuts."""

from functools import cached_property

import numpy as np

from rmvit.backends import factory
from rmvit.backends.base import InferenceStream
from rmvit.compositing.blender import Blender
from rmvit.compositing.matte import Matte
from rmvit.core.frame import Frame
from rmvit.core.geometry import Size, scale_size
from rmvit.core.options import MattingOptions
from rmvit.core.thread_allocation import limit_library_threads
from rmvit.matting.contrast import stretch_contrast
from rmvit.matting.estimator import MatteEstimator
from rmvit.matting.scene_cuts import SceneCutDetector
from rmvit.matting.temporal_filter import TemporalFilter

FIRST_FRAME_PASS_COUNT = 2  # a shot's first frame is repeated to initialize the state


class StreamingEstimator(MatteEstimator):
    """Runs the network on one stream of frames.

    Args:
        options: The weights, device and downsample factor.
        thread_count: CPU threads for this stream's inference.
        stream_count: Estimators that can run concurrently on the shared CPU back end.
        defer_numba: Whether to blend the first frame without Numba, as it may be the only one.
    """

    def __init__(
        self,
        options: MattingOptions,
        thread_count: int,
        stream_count: int = 1,
        defer_numba: bool = False,
    ) -> None:
        limit_library_threads(options.thread_count)
        self._backend = backend = factory.load_backend(
            options.weights_path, options.device, thread_count, stream_count
        )
        self.device_name, self.is_on_cuda = backend.display_name, backend.device == "cuda"
        self.downsample, self._defer_numba = options.downsample, defer_numba
        self.reset()

    @cached_property
    def blender(self) -> Blender:  # type: ignore[override]
        return self._backend.create_blender(self._defer_numba)

    def reset(self) -> None:
        """Discard all state, so that the next frame starts a new shot."""
        self._stream: InferenceStream | None = None
        self._frame_size = self._input_size = Size(0, 0)
        self._cut_detector, self._filter = SceneCutDetector(), TemporalFilter()

    def precompile(self, size: Size, downsample: float) -> None:
        """Compile for frames of `size` at `downsample`, so that no frame waits for compilation."""
        input_size = scale_size(size, downsample)
        stream = self._backend.create_stream(input_size)
        stream.compile_static_shape()
        stream.step(np.zeros((*input_size, 3), np.uint8))

    def estimate_matte(self, frame: Frame) -> Matte:
        frame = frame if frame.downsampled else self.preprocess_frame(frame)
        assert frame.downsampled is not None
        rgb, alpha = stretch_contrast(frame.downsampled.rgb), None
        input_size, is_cut = Size.from_array(rgb), self._cut_detector.detect_cut(rgb)
        if self._stream and not is_cut and frame.size == self._frame_size:
            if input_size != self._input_size:
                self._stream, self._filter = self._stream.resize_state(input_size), TemporalFilter()
            self._stream.compile_static_shape()
            alpha = self._stream.step(rgb)
        if alpha is None:
            self._stream, self._filter = self._backend.create_stream(input_size), TemporalFilter()
            # No static shape yet, even for video: it rounds differently, and `Matter`, which
            # cannot tell video from a photo at this point, must match `convert`.
            for _ in range(FIRST_FRAME_PASS_COUNT):
                alpha = self._stream.step(rgb)
        self._frame_size, self._input_size = frame.size, input_size
        if alpha is None:  # not finite even from a zero state: reveal nothing of the frame
            alpha = np.zeros(input_size, np.float32)
        else:
            alpha = self._filter.smooth_alpha(frame, rgb, alpha, self.blender)
        noise_std, architecture = self._filter.noise_std, self._backend.architecture
        return Matte(frame, frame.downsampled, alpha, None, noise_std, architecture)
