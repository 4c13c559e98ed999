"""Writing files so that a kill or a second writer never leaves half of one."""

import fcntl
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import PosecastError

TEMPORARY = ".*@*@*.tmp"
STALE_AFTER_S = 24 * 3600


def temporary_name(path: Path) -> Path:
    """A name beside `path` that no other writer has, and that tells `is_stale` who made it."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}@{socket.gethostname()}@{os.getpid()}.tmp")


def is_stale(temporary: Path) -> bool:
    """Whether the writer of a temporary file is dead. On another host only age can tell."""
    _, host, pid = temporary.stem.split("@")
    if host == socket.gethostname():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return time.time() - temporary.stat().st_mtime > STALE_AFTER_S


def remove_stale(folder: Path) -> None:
    for temporary in filter(is_stale, folder.glob(TEMPORARY)):
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except OSError as error:
        raise PosecastError(
            f"cannot write {path}: {error.strerror or error}. "
            "Finished work is kept; make room or allow writing there, then run the command again."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is whole: written under a temporary name, flushed to disk, renamed."""
    temporary = temporary_name(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with atomic_file(path) as file:
        file.write(content)


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`, on file systems that can lock. With the message `busy`, do not wait for it."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("a")), fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise PosecastError(busy) from None
        except OSError:
            pass
        yield


def check_format(version: int, newest: int, path: Path) -> None:
    if version > newest:
        raise PosecastError(f"{path} has format {version}, and this posecast reads {newest}: upgrade it")
