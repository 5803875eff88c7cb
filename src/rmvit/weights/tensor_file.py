"""Versioned safetensors files: the container of weights, checkpoints and data packs.

Nothing in them is ever unpickled. `docs/formats.md` specifies each kind.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import InputError

VERSIONS = {"weights": 2, "checkpoint": 2, "pack": 1}
# The `architecture` fields that version 2 added, with the values that version 1 implies.
VERSION_1_FILTER = {"guided_filter": "grey", "guide_epsilon": 1e-5}


def write_tensor_file(
    path: Path, kind: str, arrays: Mapping[str, np.ndarray], **fields: object
) -> None:
    """Write atomically, in the oldest format version that can represent `fields`.

    Args:
        path: Output file.
        kind: A key of `VERSIONS`.
        arrays: Tensors by name.
        **fields: JSON-serializable metadata.
    """
    version = VERSIONS[kind]
    if isinstance(architecture := fields.get("architecture"), dict) and all(
        architecture.get(key, value) == value for key, value in VERSION_1_FILTER.items()
    ):
        version = 1
        fields["architecture"] = {
            key: value for key, value in architecture.items() if key not in VERSION_1_FILTER
        }
    metadata = {key: json.dumps(value) for key, value in fields.items()}
    metadata |= {"format": f"rmvit-{kind}", "version": str(version)}
    contiguous_arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous_arrays, metadata))


def read_tensor_file(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and the metadata fields, upgraded to the latest format version.

    Raises:
        InputError: `path` is missing, corrupt, not of this `kind`, or of a newer version.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = dict(file.metadata() or {})
            if metadata.pop("format", None) != f"rmvit-{kind}":
                raise InputError(f"{path} is not an rmvit {kind} file")
            if (version := int(metadata.pop("version"))) > VERSIONS[kind]:
                raise InputError(f"{path} has {kind} format {version}; upgrade rmvit to read it")
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        fields = {key: json.loads(value) for key, value in metadata.items()}
        if version == 1 and isinstance(fields.get("architecture"), dict):
            fields["architecture"] = VERSION_1_FILTER | fields["architecture"]
        return arrays, fields
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a valid rmvit {kind} file: {error}") from error
