"""The weights file: fp16 tensors, their architecture, and the ONNX graph that runs them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rmvit.core.errors import InputError
from rmvit.core.geometry import STATE_NAMES
from rmvit.weights.tensor_file import read_tensor_file, write_tensor_file

DEFAULT_INPUT_PORTS = ("frame", *STATE_NAMES)


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file, as `docs/formats.md` specifies them.

    Attributes:
        tensors: float16 arrays, keyed by `state_dict` name.
        graph: Serialized ONNX model without weights; it takes `tensors` as named inputs.
        architecture: The fields of `Architecture`.
        training: The run's `step` and the number of `frames` that it has processed.
        input_ports: Names of the graph's per-frame inputs, in order.
    """

    tensors: dict[str, np.ndarray]
    graph: bytes
    architecture: dict[str, Any]
    training: dict[str, Any]
    input_ports: tuple[str, ...] = DEFAULT_INPUT_PORTS

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read `path`; raise `InputError` if it is missing or is not a valid weights file."""
        if path.suffix.lower() in (".onnx", ".pt2"):
            raise InputError(f"{path} is for other runtimes; rmvit takes a .safetensors file")
        tensors, fields = read_tensor_file(path, "weights")
        ports = fields.get("input_ports", list(DEFAULT_INPUT_PORTS))
        if not (isinstance(ports, list) and all(isinstance(port, str) for port in ports)):
            raise InputError(f"{path}: input_ports must be a list of strings, got {ports!r}")
        try:
            graph = tensors.pop("graph").tobytes()
            return cls(tensors, graph, fields["architecture"], fields["training"], tuple(ports))
        except KeyError as error:
            raise InputError(f"{path} is not a valid rmvit weights file: no {error}") from error

    def compute_digest(self) -> str:
        """Return the hexadecimal SHA-256 of the graph and the tensors."""
        digest = hashlib.sha256(self.graph)
        for _, tensor in sorted(self.tensors.items()):
            digest.update(tensor.tobytes())
        return digest.hexdigest()

    def write(self, path: Path) -> None:
        """Write to `path` atomically, omitting `input_ports` if it has the default value."""
        arrays = {**self.tensors, "graph": np.frombuffer(self.graph, np.uint8)}
        fields: dict[str, object] = {"architecture": self.architecture, "training": self.training}
        if self.input_ports != DEFAULT_INPUT_PORTS:
            fields["input_ports"] = self.input_ports
        write_tensor_file(path, "weights", arrays, **fields)
