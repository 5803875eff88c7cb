"""Atomic file writes: data goes to a temporary path, which is renamed on success."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rmvit.core.errors import OutputError
from rmvit.core.temporary_directory import TemporaryDirectory

_ACL_ATTRIBUTE = "system.posix_acl_access"


class TemporaryOutput(TemporaryDirectory):
    """Provides `output_path`, which does not exist yet and can be renamed to `path` atomically.

    Creates the parent directories of `path`. As a context manager, yields `output_path`.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path.parent, path.name)
        self.output_path = self.path / "output.part"

    def __enter__(self) -> Path:
        return self.output_path


def sync_file(path: Path) -> None:
    """Flush the contents of `path` to disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _copy_permissions(old_path: Path, new_path: Path) -> None:
    """Give `new_path` the owner, group, access ACL and mode of `old_path`, if that is a file."""
    if sys.platform == "win32" or not old_path.is_file():
        return
    old_stat = old_path.stat()
    mode = old_stat.st_mode & 0o777
    for user_id, group_id in ((-1, old_stat.st_gid), (old_stat.st_uid, -1)):
        with suppress(OSError):  # requires membership of the group, or root
            os.chown(new_path, user_id, group_id)
    if sys.platform == "linux":
        with suppress(OSError):  # raised if there is no ACL
            os.removexattr(new_path, _ACL_ATTRIBUTE)
        with suppress(OSError):
            os.setxattr(new_path, _ACL_ATTRIBUTE, os.getxattr(old_path, _ACL_ATTRIBUTE))
    new_stat = new_path.stat()
    if new_stat.st_gid != old_stat.st_gid:  # a different group gets no more access than others
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if stat.S_IMODE(new_stat.st_mode) != mode:  # FAT has one fixed mode, and rejects chmod
        new_path.chmod(mode)


def publish_file(temporary_path: Path, path: Path) -> None:
    """Flush `temporary_path` to disk, then rename it to `path`, whose permissions it keeps."""
    sync_file(temporary_path)
    _copy_permissions(path, temporary_path)
    temporary_path.replace(path)


def rename_atomically(moves: list[tuple[Path, Path]]) -> None:
    """Apply the (source, destination) `moves` in order, and roll all back if one fails.

    A destination that exists before the first move keeps its permissions.
    """
    for source, destination in moves:
        _copy_permissions(destination, source)
    started_count = 0
    try:
        for started_count, (source, destination) in enumerate(moves, 1):  # noqa: B007
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(moves[:started_count]):
            if destination.exists() and not source.exists():
                destination.replace(source)
        raise


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory path, which is renamed to `path` unless the block raises."""
    with wrap_write_errors(path):
        temporary_output = TemporaryOutput(path)
    with temporary_output as temporary_path:
        yield temporary_path
        with wrap_write_errors(path):
            temporary_path.rename(path)


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`, creating its parent directories. Raises `OutputError`."""
    with wrap_write_errors(path), TemporaryOutput(path) as temporary_path:
        temporary_path.write_bytes(data)
        publish_file(temporary_path, path)


@contextmanager
def wrap_write_errors(path: Path, error_type: type[Exception] = OSError) -> Iterator[None]:
    """Re-raise `OSError` and `error_type` as an `OutputError` that names `path`."""
    try:
        yield
    except (OSError, error_type) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(f"cannot write {path}: {reason}") from error
