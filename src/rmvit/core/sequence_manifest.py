"""The hidden file beside an image sequence that identifies the frames that rmvit wrote."""

import hashlib
import json
from pathlib import Path

from rmvit.core.sequence_pattern import SequencePattern


def get_manifest_path(pattern: SequencePattern) -> Path:
    """Return a path that is unique to `pattern`, so that sequences can share a directory."""
    key = json.dumps([pattern.prefix, pattern.digit_count, pattern.suffix]).encode()
    return pattern.directory / f".rmvit-sequence-{hashlib.sha256(key).hexdigest()[:16]}.json"


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encode_manifest(digests: dict[str, str]) -> bytes:
    """Serialize `digests`, which maps each frame's filename to its `hash_file` value."""
    return json.dumps({"version": 1, "sha256": digests}).encode()


def find_unrecorded(pattern: SequencePattern, paths: list[Path]) -> list[Path]:
    """Return the `paths` that are not regular files with the digest in `pattern`'s manifest."""
    try:
        digests = dict(json.loads(get_manifest_path(pattern).read_bytes())["sha256"])
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        return paths  # a missing or corrupt manifest records nothing
    return [
        path
        for path in paths
        if path.name not in digests
        or path.is_symlink()
        or not path.is_file()
        or hash_file(path) != digests[path.name]
    ]
