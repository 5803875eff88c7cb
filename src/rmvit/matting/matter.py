"""`Matter`: the public API for matting one stream of frames."""

import cv2
import numpy as np

from rmvit.compositing.compositor import Compositor
from rmvit.compositing.matte import Matte
from rmvit.core import thread_allocation
from rmvit.core.errors import OptionError
from rmvit.core.frame import Frame
from rmvit.core.options import CompositingOptions, Device, FilePath, MattingOptions
from rmvit.matting.streaming import StreamingEstimator

MAX_STREAM_COUNT = 8  # `Matter`s that run concurrently; each CPU stream costs memory and time


class Matter:
    """Mattes the frames of one stream, in order, using state from the earlier frames.

    Create one `Matter` per stream and per thread: instances share the compiled model.

    Args:
        model: A weights file that `rmvit train` wrote, or None for the bundled weights.
        downsample: The scale of the network's input relative to the frame, the paper's k.
            None limits the longer side to 512 pixels.
        device: "cpu"; "cuda" or "mps", which need PyTorch; or "auto", for a GPU if there is one.
        threads: The maximum number of cores that a call uses. None allows every core.
    """

    def __init__(
        self,
        model: FilePath | None = MattingOptions.model,
        downsample: float | None = MattingOptions.downsample,
        device: Device = MattingOptions.device,
        threads: int | None = MattingOptions.threads,
    ) -> None:
        options = MattingOptions(model=model, downsample=downsample, device=device, threads=threads)
        thread_count = options.thread_count
        stream_count = min(thread_allocation.get_cpu_count() // thread_count, MAX_STREAM_COUNT)
        self._estimator = StreamingEstimator(options, thread_count, stream_count, defer_numba=True)
        self._compositor = Compositor(CompositingOptions(), self._estimator.blender)

    @property
    def device(self) -> str:
        """The display name of the device and back end, such as "CPU (OpenVINO)"."""
        return self._estimator.device_name

    def reset(self) -> None:
        """Discard the state from earlier frames, as a scene cut or a new frame size also does."""
        self._estimator.reset()

    def alpha(self, rgb: np.ndarray) -> np.ndarray:
        """Return the matte of the next frame, uint8 (H, W, 3) RGB: uint8 (H, W), 255 on people."""
        return self._estimator.blender.upsample_alpha(self._estimate_matte(rgb))

    def cutout(self, rgb: np.ndarray) -> np.ndarray:
        """Like `alpha`, but return uint8 (H, W, 4) straight RGBA with corrected edge colors."""
        frame = self._compositor(self._estimate_matte(rgb))
        assert frame.alpha is not None
        return cv2.merge([frame.planes[0], frame.alpha])

    def _estimate_matte(self, rgb: np.ndarray) -> Matte:
        shape, dtype = getattr(rgb, "shape", ()), getattr(rgb, "dtype", type(rgb).__name__)
        if not isinstance(rgb, np.ndarray) or dtype != np.uint8 or shape[2:] != (3,) or 0 in shape:
            raise OptionError(f"rgb must be a uint8 array of (H, W, 3), got {dtype} {shape}")
        return self._estimator.estimate_matte(Frame((np.ascontiguousarray(rgb),)))
