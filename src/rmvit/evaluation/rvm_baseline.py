"""Robust Video Matting's released ONNX file, in ONNX Runtime, for comparisons."""

import os
from pathlib import Path

import cv2
import numpy as np

from rmvit.compositing.matte import Matte, quantize_alpha
from rmvit.core.errors import InputError, OptionError
from rmvit.core.frame import Frame
from rmvit.core.geometry import Size, get_default_downsample
from rmvit.core.options import MattingOptions
from rmvit.core.resize import downsample_frame, resize_image
from rmvit.matting.estimator import MatteEstimator

STATE_NAMES = ("r1", "r2", "r3", "r4")


class RvmBaseline:
    """RVM behind the `alpha` and `reset` methods of `Matter`.

    Args:
        path: One of RVM's fp32 ONNX files.
        downsample: As for `Matter`, with the same default.
        threads: As for `Matter`.
    """

    def __init__(
        self, path: Path, downsample: float | None = None, threads: int | None = None
    ) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        try:
            import onnxruntime
        except ModuleNotFoundError as error:
            raise OptionError("--peer needs ONNX Runtime: install rmvit's peer extra") from error
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        thread_count = MattingOptions(downsample=downsample, threads=threads).thread_count
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise InputError(f"{path} is not an ONNX model") from error
        inputs = {port.name: port.type for port in self._session.get_inputs()}
        if inputs.get("src") != "tensor(float)" or "downsample_ratio" not in inputs:
            raise InputError(f"{path} is not one of RVM's fp32 ONNX files")
        self._downsample = downsample
        self.reset()

    def reset(self) -> None:
        """Zero the recurrent state."""
        self._states = [np.zeros((1, 1, 1, 1), np.float32)] * len(STATE_NAMES)

    def alpha(self, rgb: np.ndarray) -> np.ndarray:
        """Return the uint8 (H, W) matte of the next frame, uint8 (H, W, 3) RGB."""
        planes = np.empty((1, 3, *rgb.shape[:2]), np.float32)
        for plane, channel in zip(planes[0], cv2.split(rgb), strict=True):
            np.multiply(channel, np.float32(1 / 255), out=plane)
        ratio = self._downsample or get_default_downsample(Size.from_array(rgb))
        states = {f"{name}i": state for name, state in zip(STATE_NAMES, self._states, strict=True)}
        alpha, *self._states = self._session.run(
            ["pha", *(f"{name}o" for name in STATE_NAMES)],
            {"src": planes, "downsample_ratio": np.array([ratio], np.float32), **states},
        )
        return quantize_alpha(alpha[0, 0])


class RvmEstimator(MatteEstimator):
    """Substitutes `baseline` for rmvit's network, with the same decoder, compositor and encoder."""

    def __init__(self, baseline: RvmBaseline, options: MattingOptions) -> None:
        from rmvit.compositing.numba_blender import NumbaBlender

        self.device_name, self.is_on_cuda, self.downsample = "CPU (RVM)", False, options.downsample
        self._baseline, self.blender = baseline, NumbaBlender()

    def estimate_matte(self, frame: Frame) -> Matte:
        downsampled = frame.downsampled or self.preprocess_frame(frame).downsampled
        assert downsampled is not None
        rgb = frame.network_rgb
        if rgb is None or rgb.shape[:2] != frame.size:
            rgb = downsample_frame(frame, frame.size).rgb
        alpha = self._baseline.alpha(rgb)
        small_alpha = resize_image(alpha, Size.from_array(downsampled.rgb)) / np.float32(255)
        return Matte(frame, downsampled, small_alpha, alpha)
