"""Output paths, and the checks that prevent overwriting or deleting other files."""

import itertools
import os
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rmvit.core.atomic_write import wrap_write_errors
from rmvit.core.errors import OptionError, OutputError
from rmvit.core.sequence_manifest import find_unrecorded
from rmvit.core.sequence_pattern import SequencePattern

type FileIdentity = tuple[int, int]  # device and inode numbers


def normalize_name(path: Path | str) -> str:
    """Return a key that is equal for names that a case-insensitive volume does not distinguish."""
    return unicodedata.normalize("NFC", str(path)).casefold()


@dataclass(frozen=True)
class OutputPath:
    """The path of an output file, or of an image sequence if `pattern` is set."""

    path: Path
    pattern: SequencePattern | None = None

    @classmethod
    def parse(cls, path: Path) -> "OutputPath":
        """Detect a sequence pattern such as `%04d.png` in the file name of `path`."""
        if ".." in path.parts:  # the path may traverse a directory that does not exist yet
            path = path.parent.resolve() / path.name
        return cls(path, SequencePattern.parse(path))

    def list_existing_files(self) -> list[Path]:
        """Return the file if it exists, or the existing frames of the sequence in order."""
        if self.pattern:
            return list(self.pattern.find_existing_frames().values())
        # `Path.exists` would return False for a name that is too long.
        with wrap_write_errors(self.path), suppress(FileNotFoundError, NotADirectoryError):
            self.path.lstat()
            return [self.path]
        return []

    def _get_ancestor_identities(self) -> set[FileIdentity]:
        """Identify the existing ancestors, both with and without following symbolic links."""
        ancestors = [*Path(os.path.abspath(self.path)).parents]  # noqa: PTH100
        ancestors += (self.path.parent.resolve() / self.path.name).parents
        return get_file_identities(ancestors)

    def _find_unrecorded(
        self, paths: list[Path], is_recorded: Callable[[Path], bool]
    ) -> list[Path]:
        """Return the `paths` that neither `is_recorded` nor the sequence manifest lists."""
        paths = [path for path in paths if not is_recorded(path)]
        with wrap_write_errors(self.path):
            return find_unrecorded(self.pattern, paths) if self.pattern and paths else paths

    def check_no_originals(
        self, directories: dict[FileIdentity, Path], is_recorded: Callable[[Path], bool]
    ) -> None:
        """Raise if this would replace a file in the input `directories` that is not rmvit's."""
        identities = self._get_ancestor_identities() & directories.keys()
        if identities and (paths := self._find_unrecorded(self.list_existing_files(), is_recorded)):
            directory = min(directories[identity] for identity in identities)
            raise OutputError(
                f"{paths[0]} is inside the input directory {directory} and is not recorded as "
                "rmvit's output, so it is never overwritten; name another output directory"
            )

    def check_no_unknown_frames(
        self, frame_numbers: range, is_recorded: Callable[[Path], bool]
    ) -> None:
        """Raise if a frame outside `frame_numbers`, which would be deleted, is not rmvit's."""
        frames = self.pattern.find_existing_frames() if self.pattern else {}
        stale_paths = [path for number, path in frames.items() if number not in frame_numbers]
        if paths := self._find_unrecorded(stale_paths, is_recorded):
            count_suffix = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
            raise OutputError(
                f"{paths[0]}{count_suffix} matches {self.path} but is not recorded as rmvit's "
                "output, so it is neither deleted nor left in the new sequence; move it or name "
                "another output"
            )

    def _get_name_parts(self) -> tuple[str, int, str]:
        """Return the prefix, the digit count (0 for a file) and the suffix, normalized."""
        if pattern := self.pattern:
            return (
                normalize_name(pattern.prefix),
                pattern.digit_count,
                normalize_name(pattern.suffix),
            )
        return normalize_name(self.path.name), 0, ""

    def _matches_filename(self, name: str) -> bool:
        prefix, _, suffix = self._get_name_parts()
        if self.pattern is None:
            return name == prefix
        return replace(self.pattern, prefix=prefix, suffix=suffix).parse_index(name) is not None

    def check_distinct(self, other: "OutputPath") -> None:
        """Raise `OptionError` if this output and `other` can resolve to the same file."""
        if self.path.parent.resolve() != other.path.parent.resolve():
            return
        parts = self._get_name_parts(), other._get_name_parts()
        prefixes, suffixes = [part[0] for part in parts], [part[2] for part in parts]
        max_digit_count = max(part[1] for part in parts)
        # A common filename consists of the prefix of one output, digits, and the suffix of one.
        indices = [digit * count for digit in "01" for count in range(max_digit_count + 2)]
        names = map("".join, itertools.product(prefixes, indices, suffixes))
        if any(self._matches_filename(name) and other._matches_filename(name) for name in names):
            raise OptionError(f"{self.path} and {other.path} would be written to the same file")

    def check_writable(self, overwrite: bool) -> None:
        """Raise if the output exists and is not a regular file, or `overwrite` is False.

        Call this last: its error suggests --overwrite, which overrides no other check.
        """
        for path in self.list_existing_files():
            if path.exists() and not path.is_file():
                raise OutputError(f"{path} exists and is not a file")
            if not overwrite:
                raise OutputError(f"{path} exists; use --overwrite to replace it")


def check_no_output_is_input(outputs: Iterable[OutputPath], inputs: set[FileIdentity]) -> None:
    """Raise if any output is one of `inputs`, under any name, symbolic link or hard link."""
    for output in outputs:
        for path in output.list_existing_files():
            if get_file_identities([path]) & inputs:
                raise OutputError(
                    f"{path} is an input, and is never overwritten; name another output"
                )


def check_outputs_writable(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Check that single-file `outputs` are distinct, writable and not among `inputs`.

    None entries are ignored. `inputs` is consumed only if an output exists.
    """
    output_paths = [replace(OutputPath.parse(path), pattern=None) for path in outputs if path]
    for first, second in itertools.combinations(output_paths, 2):
        first.check_distinct(second)
    if any(output.list_existing_files() for output in output_paths):
        check_no_output_is_input(output_paths, get_file_identities(filter(None, inputs)))
        for output in output_paths:
            output.check_writable(overwrite)


def list_input_files(path: Path) -> list[Path]:
    """Return `path` if it exists, or else the files that match it as a sequence pattern."""
    return [path] if path.exists() else OutputPath.parse(path).list_existing_files()


def get_file_identities(paths: Iterable[Path]) -> set[FileIdentity]:
    """Identify the existing files in `paths`. All links to one file have the same identity."""
    return {(stat.st_dev, stat.st_ino) for path in paths if path.exists() for stat in [path.stat()]}
