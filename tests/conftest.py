import logging
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

_CACHE_DIRECTORY = tempfile.TemporaryDirectory()
os.environ.setdefault("XDG_CACHE_HOME", _CACHE_DIRECTORY.name)

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def restore_logger(monkeypatch):
    """Undo `configure_logging` after a test that runs the CLI in this process."""
    logger = logging.getLogger("rmvit")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    yield
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def shared_directory():
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("needs the footage and data in ../shared, which are not part of the project")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def sample_frames():
    """The bundled sample's frames, as RGB."""
    from support import read_video

    from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH

    return read_video(SAMPLE_VIDEO_PATH).frames
