"""The device frame path, with the CPU as the device, and on CUDA if it is available."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from compositing.helpers import EACH_FILTER, YUV, YUV_10_BIT, make_frame
from torch.overrides import TorchFunctionMode

from rmvit.backends import factory
from rmvit.backends.device_stream import DeviceStream
from rmvit.backends.torch_backend import TorchBackend
from rmvit.backends.torch_blender import TorchBlender
from rmvit.compositing.array_blender import ArrayBlender
from rmvit.compositing.backgrounds import create_blur_renderer
from rmvit.compositing.compositor import Compositor
from rmvit.compositing.matte import Matte
from rmvit.core.frame import RGB
from rmvit.core.geometry import Size
from rmvit.core.options import BUNDLED_WEIGHTS_PATH, CompositingOptions, MattingOptions
from rmvit.core.resize import downsample_frame, resize_image
from rmvit.core.thread_allocation import get_cpu_count
from rmvit.matting.streaming import StreamingEstimator
from rmvit.pipeline.stages import run_pipeline
from rmvit.weights.weights_file import Weights

REQUIRES_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=REQUIRES_CUDA)])


class HostAccessCounter(TorchFunctionMode):
    """Counts the torch calls that would move data between host and device, on any device."""

    READS = frozenset(
        "cpu numpy __array__ item tolist __bool__ __int__ __float__ __index__".split()
    )

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        if name in self.READS or name == "tensor":
            self.counts[name] += 1
        elif name == "to" and isinstance(args[-1], torch.device | str):
            self.counts["to"] += 1
        elif name == "where" and len(args) == 1:
            self.counts["nonzero"] += 1
        elif any(isinstance(argument, np.ndarray) for argument in args):
            self.counts[f"{name}(ndarray)"] += 1
        return function(*args, **(kwargs or {}))


@pytest.fixture
def estimator(device, monkeypatch):
    backend = TorchBackend(
        Weights.read(BUNDLED_WEIGHTS_PATH), device, get_cpu_count(), torch.float32
    )
    monkeypatch.setattr(factory, "load_backend", lambda *_: backend)
    return StreamingEstimator(MattingOptions(downsample=0.5), 1)


@pytest.fixture
def frames(sample_frames):
    resized = (
        cv2.resize(rgb, (160, 128), interpolation=cv2.INTER_AREA) for rgb in sample_frames[:8]
    )
    return [make_frame(rgb, YUV) for rgb in resized]


def test_steady_state_frame_makes_four_uploads_and_three_downloads(estimator, frames, monkeypatch):
    compositor = Compositor(CompositingOptions(), estimator.blender)
    for frame in frames[:2]:  # captures the graph, and uploads the grids and the background
        compositor(estimator.estimate_matte(frame))
    transfers = []

    def record_transfers(name):
        transfer = getattr(DeviceStream, name)

        def record_transfer(stream, *arrays):
            transfers.append((name, *(tuple(array.shape) for array in arrays)))
            return transfer(stream, *arrays)

        monkeypatch.setattr(DeviceStream, name, record_transfer)

    record_transfers("upload")
    record_transfers("download")
    with HostAccessCounter() as counter:
        matte = estimator.estimate_matte(frames[2])
        result = compositor(matte)

    planes = [(128, 160, 1), (64, 80, 1), (64, 80, 1)]
    assert transfers == [
        ("upload", *planes, (64, 80, 3)),  # the frame and its downsampled colors
        ("upload", (64, 80, 3)),  # the network's input
        ("download", (1,)),  # the checksum of the state
        ("upload", (64, 80)),  # the temporal filter's weights
        ("download", (64, 80)),  # uint8 alpha, for edge colors, despill and blur
        ("upload", (4, 64, 80), (4, 64, 80)),  # edge colors
        ("download", *planes, (128, 160)),  # the result
    ]
    # No other call reads or writes host memory. Each nonzero reads back only its output length.
    assert counter.counts == {"to": 4, "cpu": 3, "numpy": 4 + 3, "nonzero": 4}
    assert all(isinstance(a, torch.Tensor) for a in (matte.alpha, *matte.frame.device_planes))
    assert all(isinstance(array, np.ndarray) for array in (result.alpha, *result.planes))
    assert result.device_planes is None and result.downsampled is None


def test_threaded_pipeline_matches_sequential_pipeline(estimator, frames):
    def composite_frames(stage_count):
        estimator.reset()
        compositor = Compositor(CompositingOptions(), estimator.blender, create_blur_renderer(2))
        with run_pipeline(iter(frames), estimator, compositor, stage_count) as results:
            return np.stack([result.planes[0] for result in results]).astype(int)

    assert abs(composite_frames(3) - composite_frames(0)).max() <= 1


@EACH_FILTER
@pytest.mark.parametrize("color_format", [RGB, YUV, YUV_10_BIT])
@pytest.mark.parametrize("options", [{}, {"feather": 1.5}, {"despill": "green"}])
@pytest.mark.parametrize("size", [Size(20, 27), Size(1, 1), Size(41, 59)])
def test_device_matte_matches_host_matte(device, architecture, color_format, options, size):
    rng, blender = np.random.default_rng(0), TorchBlender(torch.device(device))
    frame = make_frame(rng.integers(0, 256, (41, 59, 3), np.uint8), color_format)
    frame = replace(frame, downsampled=downsample_frame(frame, size))
    previous, alpha, weights = (
        resize_image(rng.uniform(-2, 3, (3, 3)).astype(np.float32), size).clip(0, 1)
        for _ in range(3)
    )

    def composite_frame(blender):
        uploaded, mixed = (
            blender.upload_frame(frame),
            blender.mix_alpha(alpha, previous, weights, 0.2),
        )
        matte = Matte(uploaded, uploaded.downsampled, mixed, None, 0.004, architecture)
        result = Compositor(CompositingOptions(**options), blender, lambda *_: frame.planes)(matte)
        return blender.upsample_alpha(matte), result.alpha, *result.planes

    for actual, expected in zip(*map(composite_frame, (blender, ArrayBlender())), strict=True):
        tolerance = 2 ** (color_format.bit_depth - 8) if actual.ndim == 3 else 1
        np.testing.assert_allclose(actual, expected, atol=tolerance, strict=True)


def test_transfer_round_trip_preserves_arrays(device):
    stream = DeviceStream(torch.device(device))
    arrays = [np.arange(15, dtype=dtype).reshape(3, 5).T for dtype in ("f4", "u2", "u1")]
    with stream.activate():
        results = stream.download(*stream.upload(*arrays[::-1])[::-1])
    for result, expected in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
