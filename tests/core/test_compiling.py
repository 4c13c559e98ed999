import errno

from numba.core.caching import IndexDataCacheFile

from posecast.core.compiling import compiled


def double(number):
    return 2 * number


def test_compiled_code_runs_on_a_full_quota(monkeypatch):
    def full(*arguments):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert compiled()(double)(21) == 42
