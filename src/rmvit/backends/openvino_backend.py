"""The CPU back end.

Still images use a dynamic-shape graph, so that a directory of photos compiles once. Video uses a
faster static-shape graph. Recurrent states keep the network's internal layout and precision, so
they are not converted between frames.
"""

import functools
import os
import threading

import cv2
import numpy as np

from rmvit.backends.model_cache import read_cached_model, write_cached_model
from rmvit.compositing.blender import Blender
from rmvit.compositing.deferred_blender import DeferredNumbaBlender
from rmvit.core.errors import InputError, wrap_memory_errors
from rmvit.core.geometry import Size, get_state_sizes
from rmvit.core.validation import parse_struct
from rmvit.weights.architecture import Architecture
from rmvit.weights.weights_file import Weights

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # importing it would otherwise report to Intel

import openvino as ov
from openvino import opset13
from openvino.preprocess import PrePostProcessor

PORTS_VERSION = 2  # part of the cache key: increment it when the compiled graph's ports change


def select_precision(core: ov.Core) -> ov.Type:
    """Return bf16 if it is OpenVINO's default on this CPU, and otherwise f32.

    The "BF16" capability is no substitute: it includes AVX2-VNNI-2, which has only conversions.
    On Arm the default is fp16, whose range the network was not trained for.
    """
    core.set_property("CPU", {"EXECUTION_MODE_HINT": "PERFORMANCE"})  # computes the default
    is_bf16 = core.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16
    return ov.Type.bf16 if is_bf16 else ov.Type.f32


class OpenVinoBackend:
    """A `Backend` that runs `stream_count` streams concurrently, on `thread_count` threads each."""

    device, display_name = "cpu", "CPU (OpenVINO)"

    def __init__(self, weights: Weights, thread_count: int, stream_count: int = 1) -> None:
        self._weights, self._core, self._lock = weights, ov.Core(), threading.Lock()
        cpu_properties = [
            self._core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        self._cache_key = weights.compute_digest(), ov.get_version(), cpu_properties, PORTS_VERSION
        self.precision = select_precision(self._core)
        self._config = {
            "NUM_STREAMS": stream_count,
            "INFERENCE_NUM_THREADS": thread_count * stream_count,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": self.precision.get_type_name(),
        }
        self.architecture = parse_struct(Architecture, weights.architecture, "architecture")
        self.state_names = weights.input_ports[1:]
        self._get_compiled_model = functools.lru_cache(8)(self._compile_model)

    def _build_model(self) -> ov.Model:
        """Return the graph with constant weights, and an output `check`: NaN if any state is."""
        graph, inputs = self._core.read_model(self._weights.graph), []
        for parameter in graph.get_parameters():
            if (tensor := self._weights.tensors.get(parameter.friendly_name)) is None:
                inputs.append(parameter)
            else:
                parameter.output(0).replace(opset13.constant(tensor.astype(np.float32)).output(0))
        states = (graph.output(f"next_{name}").node.input_value(0) for name in self.state_names)
        means = [opset13.reduce_mean(state, [2, 3], True) for state in states]
        check = opset13.result(opset13.concat(means, 1))
        check.output(0).set_names({"check"})
        ports = PrePostProcessor(ov.Model([*graph.get_results(), check], inputs))
        for name in self.state_names:
            for port in (ports.input(name), ports.output(f"next_{name}")):
                port.tensor().set_layout(ov.Layout("NHWC")).set_element_type(self.precision)
                port.model().set_layout(ov.Layout("NCHW"))
        return ports.build()

    def get_state_shapes(self, size: Size) -> list[tuple[int, ...]]:
        """Return the NHWC shape of each recurrent state for the network's input `size`."""
        pairs = zip(get_state_sizes(size), self.architecture.state_widths, strict=True)
        return [(1, *sides, width) for sides, width in pairs]

    def _compile_model(self, size: Size | None) -> ov.CompiledModel:
        key = (self._cache_key, self._config, size)
        if data := read_cached_model(key):
            return self._core.import_model(data, "CPU", self._config)
        try:
            with wrap_memory_errors("compile the model"):
                model = self._build_model()
                if size:
                    shapes = map(list, [(1, *size, 3), *self.get_state_shapes(size)])
                    model.reshape(dict(zip(self._weights.input_ports, shapes, strict=True)))
                compiled = self._core.compile_model(model, "CPU", self._config)
        except RuntimeError as error:
            raise InputError("the model's graph is damaged, or does not fit its weights") from error
        write_cached_model(key, compiled.export_model().getvalue())
        return compiled

    def create_request(self, size: Size | None) -> ov.InferRequest:
        """Return a request for inputs of `size`, or of any size if it is None."""
        with self._lock:
            return self._get_compiled_model(size).create_infer_request()

    def create_stream(self, size: Size) -> "_OpenVinoStream":
        return _OpenVinoStream(self, size)

    def create_blender(self, defer_numba: bool = False) -> Blender:
        if defer_numba:
            return DeferredNumbaBlender()
        from rmvit.compositing.numba_blender import NumbaBlender

        return NumbaBlender()


def _resize_state(state: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Resize NHWC `state` to the shape of `reference`. uint16 holds bf16, a float32's high bits."""
    if state.dtype == np.uint16:
        floats = (state.astype(np.uint32) << 16).view(np.float32)
        return (_resize_state(floats, reference).view(np.uint32) >> 16).astype(np.uint16)
    return cv2.resize(state[0], reference.shape[2:0:-1]).reshape(reference.shape)


class _OpenVinoStream:
    def __init__(self, backend: OpenVinoBackend, size: Size) -> None:
        self._backend, self._size = backend, size
        self._request: ov.InferRequest | None = None
        self._has_static_shape = False
        # Double buffering: the network reads one set of states and writes the other.
        dtype = np.float32 if backend.precision == ov.Type.f32 else np.uint16
        self._states, self._next_states = (
            [np.zeros(shape, dtype) for shape in backend.get_state_shapes(size)] for _ in range(2)
        )

    def compile_static_shape(self) -> None:
        if not self._has_static_shape:
            self._request, self._has_static_shape = self._backend.create_request(self._size), True

    def step(self, rgb: np.ndarray) -> np.ndarray | None:
        request = self._request = self._request or self._backend.create_request(None)
        # The request shares these arrays' memory, so they must stay referenced until it has run.
        frame, alpha = np.array(rgb[None], order="C"), np.empty(self._size, np.float32)
        for name, array in (("frame", frame), ("alpha", alpha)):
            request.set_tensor(name, ov.Tensor(array, shared_memory=True))
        names = self._backend.state_names
        for name, *pair in zip(names, self._states, self._next_states, strict=True):
            for port, state in zip((name, f"next_{name}"), pair, strict=True):
                request.set_tensor(port, ov.Tensor(state, state.shape, self._backend.precision))
        request.infer(share_outputs=True)
        self._states, self._next_states = self._next_states, self._states
        return alpha if np.isfinite(request.get_tensor("check").data).all() else None

    def resize_state(self, size: Size) -> "_OpenVinoStream":
        stream = _OpenVinoStream(self._backend, size)
        stream._states = list(map(_resize_state, self._states, stream._states))
        return stream
