import os
import struct
import sys
from pathlib import Path

import pytest
from support import (
    list_files,
)

from rmvit.core.atomic_write import rename_atomically, write_atomically


def test_rename_atomically_rolls_back_on_failure():
    for name in "ab":
        Path(name).write_text(name)
    with pytest.raises(FileNotFoundError):
        rename_atomically(
            [(Path("a"), Path("c")), (Path("b"), Path("a")), (Path("absent"), Path("d"))]
        )
    assert {name: Path(name).read_text() for name in list_files()} == {"a": "a", "b": "b"}


requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX ACLs and modes")


@requires_linux
def test_new_file_has_default_mode():
    Path("expected").touch()
    write_atomically(Path("out"), b"data")
    assert Path("out").stat().st_mode == Path("expected").stat().st_mode


@requires_linux
def test_replaced_file_keeps_acl():
    # Entries are (tag, permissions, ID): owner rw, user 1234 r, group none, mask r, others none.
    entries = (1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("out").touch()
    try:
        os.setxattr("out", "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("the file system has no ACLs")
    write_atomically(Path("out"), b"data")
    assert os.getxattr("out", "system.posix_acl_access") == acl


@requires_linux
@pytest.mark.parametrize("can_chown", [True, False])
def test_replaced_file_keeps_owner_or_loses_group_access(monkeypatch, can_chown):
    if os.getuid():
        pytest.skip("changing a file's owner needs root")
    (path := Path("out")).touch()
    path.chmod(0o640)
    os.chown(path, 1234, 1234)
    if not can_chown:
        monkeypatch.setattr(os, "chown", lambda *arguments: None)
    write_atomically(path, b"data")
    expected = (1234, 1234, 0o640) if can_chown else (0, os.getgid(), 0o600)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == expected
