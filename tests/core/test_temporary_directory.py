import subprocess
import sys
from pathlib import Path

from support import list_files

from rmvit.core.atomic_write import write_atomically
from rmvit.core.temporary_directory import TemporaryDirectory, remove_stale_directories

OWNER_SCRIPT = """
from pathlib import Path
from rmvit.core.temporary_directory import TemporaryDirectory
with TemporaryDirectory(Path(), "out") as path:
    (path / "frames").mkdir()
    (path / "frames/0.png").touch()
    print(path, flush=True)
    input()
"""


def start_owner():
    command = [sys.executable, "-c", OWNER_SCRIPT]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_directory_is_removed_only_after_its_owner_is_killed():
    with start_owner() as owner:
        path = Path(owner.stdout.readline().strip())
        remove_stale_directories(Path())
        assert (path / "frames/0.png").exists()
        owner.kill()
    remove_stale_directories(Path())
    assert not path.exists()


def test_first_write_removes_stale_directories():
    with start_owner() as owner:
        assert owner.stdout.readline()
        owner.kill()
    write_atomically(Path("other.json"), b"{}")
    assert list(Path().iterdir()) == [Path("other.json")]


def test_directory_of_this_process_is_kept_until_closed():
    with TemporaryDirectory(Path(), "out") as path:
        remove_stale_directories(Path())
        assert path.is_dir()
    assert not path.exists()


def test_unreferenced_directory_is_removed():
    path = TemporaryDirectory(Path(), "out").path
    assert not path.exists()


def test_similar_names_and_link_targets_are_kept():
    names = [".a.0123abcd.part", ".b.0123abcd.part/photo.png", "copy/.rmvit-lock", "video.mp4.part"]
    for name in names:
        write_atomically(Path(name), b"1")
    Path(".c.0123abcd.part").symlink_to("copy")
    remove_stale_directories(Path())
    assert list_files() == names
