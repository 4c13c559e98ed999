"""Writing files so that a kill or a second writer never leaves half of one."""

import errno
import os
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import PosecastError

TEMPORARY = ".*@*@*.tmp"
STALE_AFTER_S, HEARTBEAT_S = 24 * 3600, 600
MARKER_WAIT_S = 3600  # a lock that is only a file outlives a job that was killed on another host

_CANNOT_LOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # 524 is from Lustre and Cray's DVS


def temporary_name(path: Path) -> Path:
    """Return a unique temporary path beside `path`. The name holds the host and process ID, for `is_stale`."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}@{socket.gethostname()}@{os.getpid()}.tmp")


def is_stale(temporary: Path) -> bool:
    """Return whether a temporary file's writer is dead. For another host, or on Windows, the file's age decides."""
    _, host, pid = temporary.stem.split("@")
    try:
        if host != socket.gethostname() or os.name != "posix":  # elsewhere, any signal ends the process
            return time.time() - temporary.stat().st_mtime > STALE_AFTER_S
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (PermissionError, FileNotFoundError):  # the process is another user's, or the file was just renamed
        pass
    return False


def remove_stale(folder: Path) -> None:
    for temporary in filter(is_stale, folder.glob(TEMPORARY)):
        temporary.unlink(missing_ok=True)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[None]:
    """Keep a temporary folder from looking stale to other hosts while it is in use, and delete it afterwards."""
    ended = threading.Event()

    def touch() -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):  # the folder may not exist yet
                os.utime(folder)

    threading.Thread(target=touch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Raise a PosecastError that names `path` for an OSError in the block, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        raise PosecastError(
            f"cannot write {path}: {error.strerror or error}. "
            "Finished work is kept; make room or allow writing there, then run the command again."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` once it is whole: written under a temporary name, flushed, renamed."""
    temporary = temporary_name(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)  # Windows renames only closed files
        finally:
            temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold the file lock `path`. If another process has it, wait, or raise an error with the message `busy` if given.

    Where the file system has no locks, the presence of a file beside `path` is the lock.
    """
    with ExitStack() as stack:
        # Nobody can write in a read-only folder, so there is nothing to guard, and a write fails with its own message.
        if not path.parent.exists() or os.access(path.parent, os.W_OK):
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                _acquire(stack, path, busy)
        yield


def _acquire(stack: ExitStack, path: Path, busy: str | None) -> None:
    import filelock

    if filelock.has_fcntl or os.name == "nt":
        try:
            stack.enter_context(filelock.FileLock(path, timeout=0 if busy else -1, fallback_to_soft=False))
            return
        except filelock.Timeout:
            raise PosecastError(busy) from None
        except OSError as error:
            if error.errno not in _CANNOT_LOCK:
                raise
    marker = path.with_name(f"{path.name}.held")
    try:
        stack.enter_context(filelock.SoftFileLock(marker, timeout=0 if busy else MARKER_WAIT_S))
    except filelock.Timeout:
        raise PosecastError(f"{busy or f'{path.parent} is locked'}; if no job is running, delete {marker}") from None


def check_format(version: int, newest: int, path: Path) -> None:
    if version > newest:
        raise PosecastError(f"{path} has format version {version}, but this posecast reads up to {newest}: upgrade it")
