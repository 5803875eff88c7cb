import logging
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import convert_and_read, read_video, save_image, write_video

import rmvit
from rmvit.backends import factory
from rmvit.backends.torch_backend import TorchBackend
from rmvit.core.options import BUNDLED_WEIGHTS_PATH
from rmvit.evaluation.metrics import compute_iou
from rmvit.weights.weights_file import Weights

REQUIRES_NO_CUDA = pytest.mark.skipif(
    torch.cuda.is_available(), reason="needs a machine without CUDA"
)


@pytest.fixture
def mock_gpu_detection(monkeypatch):
    monkeypatch.setattr(factory, "_detect_gpu", lambda: "cuda")
    monkeypatch.setattr(factory, "_load_cached_backend", factory._load_cached_backend.__wrapped__)


@pytest.fixture
def mock_gpu(mock_gpu_detection, monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(
            factory, "_load_gpu_backend", lambda weights, _, n: TorchBackend(weights, "cpu", n)
        )


@pytest.mark.parametrize("output", ["out.mp4", "out.mov"])
def test_auto_selects_gpu_and_matches_cpu_output(mock_gpu, sample_frames, output):
    write_video("in.mp4", [rgb[::2, ::2].copy() for rgb in sample_frames[:4]])
    assert "PyTorch" in rmvit.convert("in.mp4", output, downsample=0.5).device
    expected = convert_and_read(
        "in.mp4", f"cpu-{output}", "rgba", downsample=0.5, device="cpu"
    ).frames
    assert abs(np.subtract(read_video(output, "rgba").frames, expected, dtype=int)).mean() < 2


def test_matter_on_gpu_matches_cpu(mock_gpu, sample_frames):
    on_gpu, on_cpu = (rmvit.Matter(downsample=0.6, device=device) for device in ("auto", "cpu"))
    assert "PyTorch" in on_gpu.device and "OpenVINO" in on_cpu.device
    assert compute_iou(on_gpu.alpha(sample_frames[0]), on_cpu.alpha(sample_frames[0])) > 99


def test_auto_selects_cpu_for_single_image(mock_gpu, sample_frames):
    assert "OpenVINO" in rmvit.convert(save_image("in.png", sample_frames[0]), "out.png").device


@REQUIRES_NO_CUDA
def test_only_auto_falls_back_to_cpu_and_logs_reason(mock_gpu_detection, caplog):
    with caplog.at_level(logging.DEBUG, factory.__name__):
        assert "OpenVINO" in rmvit.Matter().device
    assert caplog.messages == [
        "device auto selected the CPU: device cuda was requested, but PyTorch finds no such GPU"
    ]
    with pytest.raises(rmvit.OptionError, match="finds no such GPU"):
        rmvit.Matter(device="cuda")


def test_load_backend_rejects_unknown_input_port():
    weights = Weights.read(BUNDLED_WEIGHTS_PATH)
    replace(weights, input_ports=(*weights.input_ports, "mask")).write(Path("model.safetensors"))
    with pytest.raises(rmvit.InputError, match=r"has the input ports \[.*'mask'\]; expected"):
        factory.load_backend(Path("model.safetensors"), "cpu", 1)


def test_matters_created_concurrently_share_one_backend():
    model, barrier = shutil.copy(BUNDLED_WEIGHTS_PATH, "model.safetensors"), threading.Barrier(4)

    def create_matter(index):
        barrier.wait()
        return rmvit.Matter(model, device="cpu")

    with ThreadPoolExecutor(4) as pool:
        matters = list(pool.map(create_matter, range(4)))
    assert len({id(matter._estimator._backend) for matter in matters}) == 1
