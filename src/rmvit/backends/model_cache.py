"""Compiled models, persisted in the user's cache directory. Any entry can be deleted."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from rmvit.core.atomic_write import write_atomically
from rmvit.core.errors import OutputError

MAX_ENTRY_COUNT = 12  # of about 15 MB each; the least recently used are evicted


def _get_entry_path(key: object) -> Path:
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return platformdirs.user_cache_path("rmvit", appauthor=False) / f"{name}.model"


def read_cached_model(key: object) -> bytes | None:
    """Return the data stored under `repr(key)`, or None if it is missing or fails its checksum."""
    with suppress(OSError):
        data = _get_entry_path(key).read_bytes()
        with suppress(OSError):  # the cache may be read-only
            os.utime(_get_entry_path(key))
        if hashlib.sha256(body := data[32:]).digest() == data[:32]:
            return body
    return None


def write_cached_model(key: object, data: bytes) -> None:
    """Store `data` under `repr(key)`. Write errors are ignored: they only cause a recompilation."""
    with suppress(OSError, OutputError):
        write_atomically(path := _get_entry_path(key), hashlib.sha256(data).digest() + data)
        files = sorted(path.parent.glob("*.model"), key=lambda file: file.stat().st_mtime)
        for file in files[:-MAX_ENTRY_COUNT]:
            file.unlink()
