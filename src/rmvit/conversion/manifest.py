"""The record of completed tasks that lets a batch resume. docs/formats.md has the format."""

import hashlib
import json
import numbers
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rmvit.conversion.planning import ConversionTask
from rmvit.core.atomic_write import wrap_write_errors
from rmvit.core.errors import OutputError
from rmvit.core.options import ConversionOptions
from rmvit.core.sequence_manifest import hash_file
from rmvit.pipeline.compositor_factory import parse_background

MANIFEST_NAME = ".rmvit-batch.jsonl"
DIGEST_VERSION = 3  # defaults are not hashed, so increment this when a default changes
MAX_HASHED_BYTES = 10**8  # hashing larger backgrounds, masks and weights would delay every run
# Version 1 digests hash exactly these options, in this order.
VERSION_1_OPTION_NAMES = """background matte format quality start end fps blur choke feather despill
    keep drop downsample model device threads overwrite""".split()

type FileSignature = tuple[str, int, int]  # file name, size in bytes, modification time in ns


def _get_signatures(paths: Iterable[Path]) -> list[FileSignature]:
    return [(path.name, stat.st_size, stat.st_mtime_ns) for path in paths for stat in [path.stat()]]


def _identify_shared_files(paths: list[Path]) -> list[str | FileSignature]:
    """Identify files by content, smallest first up to `MAX_HASHED_BYTES`, or else by signature."""
    identifiers: list[str | FileSignature] = list(signatures := _get_signatures(paths))
    byte_count = 0
    for index in sorted(range(len(paths)), key=lambda index: signatures[index][1]):
        if (byte_count := byte_count + signatures[index][1]) <= MAX_HASHED_BYTES:
            identifiers[index] = hash_file(paths[index])
    return identifiers


def _flatten_options(options: ConversionOptions) -> dict[str, Any]:
    """Return all options by name. Files are identified by their signatures, not their paths."""
    values = {key: value for group in vars(options).values() for key, value in vars(group).items()}
    background = values["background"]
    if isinstance(background, str | Path) and Path(background).is_file():
        values["background"] = Path(background).name
    values |= {name: bool(values[name]) for name in ("matte", "keep", "drop")}
    return values | dict.fromkeys(("model", "threads", "overwrite", "device"))


def _normalize_options(options: ConversionOptions) -> dict[str, Any]:
    """Return all options by name, such that equivalent values serialize identically."""
    values = _flatten_options(options) | {"format": options.output.extension}
    if isinstance(values["background"], str | os.PathLike):
        values["background"] = Path(values["background"]).name
    return {
        name: float(value) if isinstance(value, numbers.Real) else value
        for name, value in sorted(values.items())
    }


class BatchManifest:
    """A JSON Lines file with one entry per completed task. Only one process may write it.

    An entry's `digest` covers the input, the options and the outputs. Its `files` identifies the
    outputs as rmvit's even after the input or the options have changed.

    Args:
        output_directory: The directory that contains the manifest.
        options: The options of the current run.
        shared_files: The background, mask and weights files, which every task reads.
    """

    def __init__(
        self, output_directory: Path, options: ConversionOptions, shared_files: list[Path]
    ) -> None:
        self._path = output_directory / MANIFEST_NAME
        # Hashing only non-default values keeps entries valid when an option is added.
        defaults, values = _normalize_options(ConversionOptions()), _normalize_options(options)
        overrides = {name: value for name, value in values.items() if value != defaults[name]}
        signatures = _get_signatures(shared_files)
        background = parse_background(options.compositing.background)
        parsed_background = {"background": "file" if isinstance(background, Path) else background}
        # The part of the digest that is common to all tasks, for each accepted version.
        self._digest_prefixes: dict[int, list[object]] = {
            3: [[3, overrides | parsed_background], _identify_shared_files(shared_files)],
            2: [[2, overrides], signatures],
        }
        if overrides.keys() <= set(VERSION_1_OPTION_NAMES):
            values = _flatten_options(options)
            self._digest_prefixes[1] = [
                {name: values[name] for name in VERSION_1_OPTION_NAMES},
                signatures,
            ]
        self._digests: set[str] = set()
        self._output_signatures: set[FileSignature] = set()
        with suppress(FileNotFoundError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError, RecursionError):  # a corrupt line
                    entry = json.loads(line)
                    self._digests.add(entry["digest"])
                    self._output_signatures.update(map(tuple, entry.get("files", ())))

    def is_complete(self, task: ConversionTask) -> bool:
        """Whether a previous run completed `task` with the same input, options and outputs."""
        try:
            signatures = self._get_task_signatures(task)
        except (OSError, OutputError):  # executing the task reports the error
            return False
        digests = (self._compute_digest(signatures, v) for v in self._digest_prefixes)
        return not self._digests.isdisjoint(digests)

    def is_recorded(self, path: Path) -> bool:
        """Whether `path` is an unmodified output of a previous run."""
        return not path.is_symlink() and self._output_signatures.issuperset(_get_signatures([path]))

    def record_task(self, task: ConversionTask) -> None:
        """Append an entry for the completed `task`, unless an identical one exists."""
        signatures = self._get_task_signatures(task)
        digest = self._compute_digest(signatures, DIGEST_VERSION)
        files = [signature for output in signatures[1:] for signature in output]
        if digest in self._digests and self._output_signatures.issuperset(files):
            return
        output_name = task.output_paths[0].path.name
        entry = {"version": DIGEST_VERSION, "output": output_name, "digest": digest, "files": files}
        with wrap_write_errors(self._path), self._path.open("a") as file:
            file.write("\n" + json.dumps(entry))

    @staticmethod
    def _get_task_signatures(task: ConversionTask) -> list[list[FileSignature]]:
        """Return one list of signatures for the input, then one for each output."""
        output_files = (output.list_existing_files() for output in task.output_paths)
        return [_get_signatures(paths) for paths in ([task.input_path], *output_files)]

    def _compute_digest(self, signatures: list[list[FileSignature]], version: int) -> str:
        content = [*self._digest_prefixes[version], signatures]
        return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()
