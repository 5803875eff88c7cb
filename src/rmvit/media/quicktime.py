"""Writes track languages into a finished QuickTime file.

FFmpeg's muxer writes only Macintosh language codes, so it omits most ISO 639-2 codes, such as
"deu". The format also allows any ISO code in the same field.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO


def _find_atoms(file: BinaryIO, start: int, end: int, names: Sequence[bytes]) -> Iterator[int]:
    """Yield the payload offset of each atom at the path `names`, between `start` and `end`."""
    while start < end:
        file.seek(start)
        header = file.read(16)
        size, header_size = int.from_bytes(header[:4]) or end - start, 8
        if size == 1:
            size, header_size = int.from_bytes(header[8:]), 16
        if header[4:8] == names[0]:
            payload = start + header_size
            yield from (
                _find_atoms(file, payload, start + size, names[1:]) if names[1:] else [payload]
            )
        start += size


def write_track_languages(path: Path, languages: Sequence[str | None]) -> None:
    """Set the language of the first tracks, in order. Other values than ISO codes are skipped."""
    with path.open("r+b") as file:
        offsets = _find_atoms(file, 0, path.stat().st_size, (b"moov", b"trak", b"mdia", b"mdhd"))
        for language, offset in zip(languages, offsets, strict=False):
            if language and language != "und" and re.fullmatch("[a-z]{3}", language):
                file.seek(offset)
                file.seek(offset + (32 if file.read(1) == b"\1" else 20))  # by the atom's version
                code = sum((ord(c) - 0x60) << n for c, n in zip(language, (10, 5, 0), strict=True))
                file.write(code.to_bytes(2))
