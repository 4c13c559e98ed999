"""Locks, and the temporary files of live and dead jobs."""

import errno
import os
import time

import pytest

from posecast.core import files
from posecast.core.errors import PosecastError


def fail_with(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [None, errno.ENOSYS, errno.ENOLCK], ids=["flock", "Lustre", "NFS"])
def test_a_lock_excludes_others_also_where_the_file_system_has_none(tmp_path, monkeypatch, number):
    (tmp_path / "lock").touch()  # as an earlier job leaves it
    if number:
        monkeypatch.setattr("fcntl.flock", fail_with(number))
    for _ in range(2):
        with files.locked(tmp_path / "lock"), pytest.raises(PosecastError, match="in use"):
            files.locked(tmp_path / "lock", "in use").__enter__()


def test_a_lock_that_cannot_be_taken_is_an_error(tmp_path):
    (tmp_path / "lock").mkdir()
    with pytest.raises(PosecastError, match="cannot write"), files.locked(tmp_path / "lock"):
        pass


def test_what_a_live_job_holds_is_never_stale(tmp_path):
    held = files.temporary_name(tmp_path / "x")
    held.mkdir()
    os.utime(held, (1, 1))
    assert not files.is_stale(held)


def test_a_job_on_another_host_keeps_its_scratch_folder_fresh(tmp_path, monkeypatch):
    folder = tmp_path / ".0@elsewhere@1.tmp"
    folder.mkdir()
    os.utime(folder, (1, 1))
    assert files.is_stale(folder)
    monkeypatch.setattr(files, "HEARTBEAT_S", 0.001)
    with files.scratch_folder(folder):
        for _ in range(5000):
            if not (was_stale := files.is_stale(folder)):
                break
            time.sleep(0.002)
    assert not was_stale
    assert not folder.exists()


def test_no_signal_is_sent_on_windows_where_it_would_kill(tmp_path, monkeypatch):
    held = files.temporary_name(tmp_path / "x")
    held.touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", None)
        patch.setattr(os, "name", "nt")
        is_stale = files.is_stale(held)
    assert not is_stale
