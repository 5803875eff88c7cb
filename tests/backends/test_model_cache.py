import errno
import os

from rmvit.backends import model_cache
from rmvit.backends.model_cache import MAX_ENTRY_COUNT, read_cached_model, write_cached_model


def test_cache_evicts_entries_and_verifies_checksum(monkeypatch, tmp_path):
    monkeypatch.setattr(model_cache.platformdirs, "user_cache_path", lambda *a, **k: tmp_path)
    for key in range(MAX_ENTRY_COUNT + 3):
        write_cached_model(key, b"model")
    assert len(list(tmp_path.iterdir())) == MAX_ENTRY_COUNT
    write_cached_model("last", b"model")
    assert read_cached_model("last") == b"model"
    model_cache._get_entry_path("last").write_bytes(
        model_cache._get_entry_path("last").read_bytes()[:-1]
    )
    assert read_cached_model("last") is None


def test_read_only_cache_is_hit(monkeypatch):
    def raise_read_only_error(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    write_cached_model("read-only", b"model")
    monkeypatch.setattr(os, "utime", raise_read_only_error)  # root ignores file modes
    assert read_cached_model("read-only") == b"model"
