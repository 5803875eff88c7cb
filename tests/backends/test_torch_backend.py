import itertools

import cv2
import numpy as np
import pytest
import torch

from rmvit.backends.torch_backend import TorchBackend
from rmvit.benchmark.input_clips import cycle_ping_pong
from rmvit.core import thread_allocation
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.weights.weights_file import Weights

REQUIRES_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("device", "frame_count", "side"),
    [("cpu", 20, 96), pytest.param("cuda", 1000, 480, marks=REQUIRES_CUDA)],
)
def test_fp16_does_not_drift_from_fp32(sample_frames, device, frame_count, side):
    half, full = (
        TorchBackend(
            Weights.read(BUNDLED_WEIGHTS_PATH), device, thread_allocation.get_cpu_count(), dtype
        ).create_stream((side, side))
        for dtype in (torch.float16, torch.float32)
    )
    half.compile_static_shape()
    for rgb in itertools.islice(cycle_ping_pong(sample_frames), frame_count):
        rgb = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
        assert abs(half.step(rgb) - full.step(rgb)).mean() < 0.002


def test_step_returns_none_for_non_finite_state():
    stream = TorchBackend(
        Weights.read(BUNDLED_WEIGHTS_PATH), "cpu", thread_allocation.get_cpu_count()
    ).create_stream((32, 32))
    with torch.inference_mode():
        stream.static_step.states[3][0, 0, 0, 0] = torch.nan
    assert stream.step(np.zeros((32, 32, 3), np.uint8)) is None
