import errno

import numba
from numba.core.caching import IndexDataCacheFile

from rmvit.compositing.numba_blender import _compile_kernel


def add_one(value):
    return value + 1


def test_kernel_runs_if_cache_write_fails_and_is_cached_otherwise(monkeypatch, tmp_path):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
        assert _compile_kernel(add_one)(1) == 2
    for expected_hit_count in (0, 1):
        kernel = _compile_kernel(add_one)
        assert kernel(1) == 2 and len(kernel.stats.cache_hits) == expected_hit_count
