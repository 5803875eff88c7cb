from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from rmvit.backends.openvino_backend import OpenVinoBackend, ov
from rmvit.backends.torch_backend import TorchBackend
from rmvit.core import thread_allocation
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.model.serialization import load_network
from rmvit.weights.weights_file import Weights

REQUIRES_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def run_step(stream, rgb):
    return torch.as_tensor(stream.step(rgb)).cpu().numpy()


def create_fp32_openvino_backend(weights):
    with mock.patch.object(ov.Core, "get_property", return_value=["FP32"]):
        return OpenVinoBackend(weights, 1)


BACKEND_FACTORIES = [
    pytest.param(create_fp32_openvino_backend, id="openvino-fp32"),
    pytest.param(lambda weights: OpenVinoBackend(weights, 1), id="openvino"),
    pytest.param(
        lambda weights: TorchBackend(weights, "cpu", thread_allocation.get_cpu_count()), id="torch"
    ),
    pytest.param(
        lambda weights: TorchBackend(weights, "cuda", thread_allocation.get_cpu_count()),
        id="cuda",
        marks=REQUIRES_CUDA,
    ),
]


@pytest.fixture(scope="module")
def small_frames(sample_frames):
    return [cv2.resize(rgb, (203, 187), interpolation=cv2.INTER_AREA) for rgb in sample_frames[:12]]


@pytest.mark.parametrize("create_backend", BACKEND_FACTORIES)
def test_step_matches_reference_network(create_backend, small_frames):
    weights = Weights.read(BUNDLED_WEIGHTS_PATH)
    with torch.no_grad():
        frames = torch.tensor(np.stack(small_frames)).permute(0, 3, 1, 2)[:, None] / 255
        expected = load_network(weights)(frames).alpha[:, 0, 0].numpy()
    stream = create_backend(weights).create_stream(small_frames[0].shape[:2])
    for index, rgb in enumerate(small_frames):
        if index == 2:
            stream.compile_static_shape()
        assert abs(run_step(stream, rgb) - expected[index]).mean() < 0.002


@pytest.mark.parametrize("create_backend", BACKEND_FACTORIES)
def test_static_compilation_preserves_state_and_new_stream_resets_it(create_backend, small_frames):
    backend, size = create_backend(Weights.read(BUNDLED_WEIGHTS_PATH)), small_frames[0].shape[:2]
    stream = backend.create_stream(size)
    first, second = (run_step(stream, small_frames[0]) for _ in range(2))
    for _ in range(2):  # the second time, a GPU's captured graph is reused
        stream = None
        stream = backend.create_stream(size)
        assert (
            abs(run_step(stream, small_frames[0]) - first).mean() < abs(second - first).mean() / 2
        )
        stream.compile_static_shape()
        assert (
            abs(run_step(stream, small_frames[0]) - second).mean() < abs(second - first).mean() / 2
        )


@pytest.mark.parametrize("create_backend", BACKEND_FACTORIES)
def test_resized_state_changes_alpha_less_than_zero_state(create_backend, sample_frames):
    backend = create_backend(Weights.read(BUNDLED_WEIGHTS_PATH))
    large, smaller = (
        cv2.resize(sample_frames[0], (side, side), interpolation=cv2.INTER_AREA)
        for side in (224, 192)
    )
    stream = backend.create_stream((224, 224))
    for _ in range(5):
        before = cv2.resize(run_step(stream, large), (192, 192))
    from_resized_state = run_step(stream.resize_state((192, 192)), smaller)
    from_zero_state = run_step(backend.create_stream((192, 192)), smaller)
    assert abs(from_resized_state - before).mean() < abs(from_zero_state - before).mean()
