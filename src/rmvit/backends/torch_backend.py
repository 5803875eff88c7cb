"""The GPU back end: the PyTorch network in half precision. Tests also run it on the CPU."""

import threading
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional as F

from rmvit.backends.device_stream import DeviceStream
from rmvit.backends.torch_blender import TorchBlender
from rmvit.core.errors import OptionError
from rmvit.core.geometry import Size, get_state_sizes
from rmvit.core.thread_allocation import is_thread_limited
from rmvit.model.inference import load_inference_network
from rmvit.model.serialization import FrameStep
from rmvit.weights.weights_file import Weights

MAX_IDLE_STEP_COUNT = 6  # captured graphs kept for later streams of the same size


class TorchBackend:
    """A `Backend` on the torch `device`. Raises `OptionError` if that cannot run the network."""

    def __init__(
        self, weights: Weights, device: str, thread_count: int, dtype: torch.dtype = torch.float16
    ) -> None:
        if not torch.get_device_module(device).is_available():
            raise OptionError(f"device {device} was requested, but PyTorch finds no such GPU")
        if is_thread_limited(thread_count):
            torch.set_num_threads(1)
        self.device, self.display_name, self.dtype = device, f"{device.upper()} (PyTorch)", dtype
        self._idle_steps: deque[_StaticStep] = deque(maxlen=MAX_IDLE_STEP_COUNT)
        self._lock = threading.RLock()
        network = load_inference_network(weights, dtype)
        self.architecture = network.architecture
        try:
            self.network = FrameStep(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            torch.get_device_module(device).synchronize()  # other streams do not wait for the copy
            self.create_stream(Size(32, 32)).step(np.zeros((32, 32, 3), np.uint8))
        except RuntimeError as error:  # such as a GPU that is too old for this PyTorch
            reason = str(error).partition("\n")[0]
            raise OptionError(f"device {device} cannot run the network: {reason}") from error

    def create_stream(self, size: Size) -> "_TorchStream":
        with self._lock:
            step = next((step for step in list(self._idle_steps) if step.size == size), None)
            if step:
                self._idle_steps.remove(step)
        stream = _TorchStream(self, step or _StaticStep(self, size))
        weakref.finalize(stream, self._release_step, stream.static_step)
        return stream

    def _release_step(self, step: "_StaticStep") -> None:
        if step.replay_graph:
            with self._lock:
                self._idle_steps.append(step)

    def create_blender(self, defer_numba: bool = False) -> TorchBlender:
        return TorchBlender(torch.device(self.device))


class _StaticStep:
    """One network step on tensors at fixed addresses, as a CUDA graph requires."""

    def __init__(self, backend: TorchBackend, size: Size) -> None:
        self.size, self._network = size, backend.network
        self.stream = DeviceStream(device := torch.device(backend.device), high_priority=True)
        self.replay_graph: Callable[[], None] | None = None
        shapes = zip(get_state_sizes(size), backend.architecture.state_widths, strict=True)
        with self.stream.activate():
            self.frame = torch.zeros(1, *size, 3, dtype=torch.uint8, device=device)
            self.alpha = torch.zeros(size, device=device)
            self.checksum = torch.zeros(1, device=device)  # finite if alpha and the states are
            self.states = [
                torch.zeros(1, *sides, width, dtype=backend.dtype, device=device).permute(
                    0, 3, 1, 2
                )
                for sides, width in shapes
            ]

    def write_states(self, values: list[torch.Tensor]) -> None:
        for state, value in zip(self.states, values, strict=True):
            state.copy_(value)

    def run_network(self) -> None:
        alpha, *next_states = outputs = self._network(self.frame, *self.states)
        self.write_states(next_states)
        self.alpha.copy_(alpha)
        self.checksum.copy_(torch.stack([output.float().mean() for output in outputs]).sum())


class _TorchStream:
    def __init__(self, backend: TorchBackend, static_step: _StaticStep) -> None:
        self._backend, self.static_step, self._stream = backend, static_step, static_step.stream
        with self._stream.activate():
            for state in static_step.states:
                state.zero_()

    def step(self, rgb: np.ndarray) -> torch.Tensor | None:
        step = self.static_step
        with self._stream.activate():
            step.frame.copy_(self._stream.upload(rgb)[0])
            (step.replay_graph or step.run_network)()
            alpha = step.alpha.clone()
            # The download synchronizes, so other streams can read `alpha` afterward.
            (checksum,) = self._stream.download(step.checksum)
        return alpha if np.isfinite(checksum).all() else None

    def compile_static_shape(self) -> None:
        if (step := self.static_step).replay_graph is None:
            with self._stream.activate():
                saved_states = [state.clone() for state in step.states]
                step.replay_graph = self._stream.capture_graph(step.run_network)
                step.write_states(saved_states)

    def resize_state(self, size: Size) -> "_TorchStream":
        resized = self._backend.create_stream(size)
        with self._stream.activate():  # the copy through the host orders the two device streams
            states = self._stream.download(*(state.float() for state in self.static_step.states))
        with resized._stream.activate():
            pairs = zip(resized._stream.upload(*states), get_state_sizes(size), strict=True)
            resized.static_step.write_states([F.interpolate(*p, mode="bilinear") for p in pairs])
        return resized
