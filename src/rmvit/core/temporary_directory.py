"""Temporary directories that a later process deletes if their owner was killed.

The owner holds a lock on a file in the directory. The kernel releases it when the process ends for
any reason, so, unlike a process ID or an age, it never marks a running owner as dead.
"""

import functools
import os
import re
import secrets
import shutil
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

LOCK_NAME = ".rmvit-lock"
_NAME_PATTERN = re.compile(r"\..*\.[0-9a-f]{8}\.part", re.DOTALL)

if sys.platform == "win32":
    _DIRECTORY_MODE = 0o777  # 0o700 sets an ACL, which a file would keep after its rename

    def _lock_file(file: BinaryIO) -> None:
        """Do nothing: an open file cannot be renamed on Windows."""

    def _check_unlocked(path: Path) -> None:
        path.rename(path)

else:
    import fcntl

    _DIRECTORY_MODE = 0o700

    def _lock_file(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)

    def _check_unlocked(path: Path) -> None:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)


class TemporaryDirectory:
    """A private, hidden directory `parent/.NAME.RANDOM.part`. As a context manager, yields `path`.

    It is deleted by `close`, by garbage collection, at exit, or else by `remove_stale_directories`,
    which a process also runs before it creates its first directory in `parent`.
    """

    def __init__(self, parent: Path, name: str) -> None:
        parent = parent.absolute()
        _remove_stale_directories_once(parent)
        self.path = parent / f".{name[:40]}.{secrets.token_hex(4)}.part"
        self._lock_files: list[BinaryIO] = []
        # Registered first, so that an interrupt at any later statement leaves nothing.
        self._finalizer = weakref.finalize(self, _remove_directory, self.path, self._lock_files)
        self.path.mkdir(_DIRECTORY_MODE)
        self._lock_files.append(lock_file := (self.path / LOCK_NAME).open("xb", buffering=0))
        with suppress(OSError):  # a file system without locks: the directory is never stale
            _lock_file(lock_file)
            lock_file.write(b"1")  # a non-empty lock file has been locked

    def close(self) -> None:
        """Delete the directory and its contents. Idempotent."""
        _remove_directory(self.path, self._lock_files)
        self._finalizer.detach()  # last, so that an interrupted deletion is completed at exit

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def remove_stale_directories(parent: Path) -> None:
    """Delete each `TemporaryDirectory` in `parent` whose owner has ended. Errors are ignored."""
    with suppress(OSError):
        for name in filter(_NAME_PATTERN.fullmatch, os.listdir(parent)):  # noqa: PTH208
            path = parent / name
            with suppress(OSError):
                if not path.is_symlink() and (path / LOCK_NAME).lstat().st_size:
                    _check_unlocked(path / LOCK_NAME)
                    _remove_directory(path, [])


# Listing `parent` for every file would take quadratic time in a large directory.
_remove_stale_directories_once = functools.lru_cache(1024)(remove_stale_directories)


def _remove_directory(path: Path, lock_files: list[BinaryIO]) -> None:
    """Delete the lock file last, so that a partly deleted directory is still recognized."""
    with suppress(OSError):
        for child in path.iterdir():
            if child.is_dir() and not child.is_symlink():
                shutil.rmtree(child)
            elif child.name != LOCK_NAME:
                child.unlink()
    for lock_file in lock_files:
        lock_file.close()
    shutil.rmtree(path, ignore_errors=True)
