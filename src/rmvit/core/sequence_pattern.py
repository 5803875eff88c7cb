"""Image sequences, named by a printf-style pattern such as `frames/%04d.png`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rmvit.core.file_types import IMAGE_EXTENSIONS, get_extension

_PADDED_PLACEHOLDER = re.compile(r"%(0[0-9]{1,2})d")
_BARE_PLACEHOLDER = re.compile(r"%()d(?![^\W\d_])")  # "100%done.png" is a literal filename


def find_placeholder(filename: str) -> re.Match[str] | None:
    """Return the first zero-padded placeholder, or else the first `%d`. Group 1 is its width."""
    return _PADDED_PLACEHOLDER.search(filename) or _BARE_PLACEHOLDER.search(filename)


@dataclass(frozen=True)
class SequencePattern:
    """Filenames of the form `prefix`, an index zero-padded to `digit_count`, and `suffix`."""

    directory: Path
    prefix: str
    digit_count: int
    suffix: str

    @classmethod
    def parse(cls, path: Path) -> Self | None:
        """Return None unless the filename has a placeholder and an image extension."""
        match = find_placeholder(path.name)
        if not match or get_extension(path) not in IMAGE_EXTENSIONS:
            return None
        prefix, suffix = path.name[: match.start()], path.name[match.end() :]
        return cls(path.parent, prefix, int(match[1] or 1), suffix)

    def format_filename(self, index: int) -> str:
        """Return the filename of the frame with this `index`."""
        return f"{self.prefix}{index:0{self.digit_count}d}{self.suffix}"

    def parse_index(self, filename: str) -> int | None:
        """Invert `format_filename`. Return None if no index produces `filename`."""
        digits = filename.removeprefix(self.prefix).removesuffix(self.suffix)
        is_match = digits.isdecimal() and self.format_filename(int(digits)) == filename
        return int(digits) if is_match else None

    def find_existing_frames(self) -> dict[int, Path]:
        """Return the matching files in `directory`, keyed and sorted by index."""
        paths = self.directory.iterdir() if self.directory.is_dir() else ()
        return dict(sorted((i, p) for p in paths if (i := self.parse_index(p.name)) is not None))
