"""Selects the back end for a device, and caches loaded back ends."""

import functools
import importlib.util
import logging
import platform
import shutil
import threading
from pathlib import Path

from rmvit.backends.base import Backend
from rmvit.core.errors import InputError, OptionError
from rmvit.core.geometry import STATE_NAMES
from rmvit.core.options import Device
from rmvit.weights.weights_file import Weights

logger = logging.getLogger(__name__)
_load_lock = threading.Lock()  # `lru_cache` would let concurrent callers each load a back end


def load_backend(path: Path, device: Device, thread_count: int, stream_count: int = 1) -> Backend:
    """Return a back end, shared by all callers with these arguments until the file changes.

    Args:
        path: The weights file.
        device: "auto" falls back to the CPU, and logs the reason at DEBUG level.
        thread_count: CPU threads per stream.
        stream_count: Streams that can run concurrently on a CPU. Further streams wait.
    """
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    version = (stat.st_mtime_ns, stat.st_ino)
    with _load_lock:
        return _load_cached_backend(path.resolve(), version, device, thread_count, stream_count)


def _detect_gpu() -> Device:
    """Return the likely GPU, or raise `OptionError`, without the slow import of torch."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not is_apple_silicon and not shutil.which("nvidia-smi"):
        raise OptionError("no GPU detected: nvidia-smi is not on PATH")
    return "mps" if is_apple_silicon else "cuda"


def _load_gpu_backend(weights: Weights, device: Device, thread_count: int) -> Backend:
    if importlib.util.find_spec("torch") is None:
        raise OptionError(f"device {device} needs PyTorch: install rmvit's gpu extra")
    try:
        from rmvit.backends.torch_backend import TorchBackend
    except (ImportError, OSError) as error:
        raise OptionError(f"device {device} needs PyTorch, which cannot load: {error}") from error
    return TorchBackend(weights, device, thread_count)


@functools.lru_cache(4)
def _load_cached_backend(
    path: Path, version: object, device: Device, thread_count: int, stream_count: int
) -> Backend:
    weights, supported_ports = Weights.read(path), ["frame", *STATE_NAMES]
    if (ports := list(weights.input_ports)) != supported_ports:
        raise InputError(f"{path} has the input ports {ports}; expected {supported_ports}")
    if device == "auto":
        try:
            return _load_gpu_backend(weights, _detect_gpu(), thread_count)
        except OptionError as error:  # such as a PyTorch that was built without CUDA
            logger.debug("device auto selected the CPU: %s", error)
    elif device != "cpu":
        return _load_gpu_backend(weights, device, thread_count)
    from rmvit.backends.openvino_backend import OpenVinoBackend

    return OpenVinoBackend(weights, thread_count, stream_count)
