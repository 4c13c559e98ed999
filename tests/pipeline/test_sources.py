"""Reading archives from many threads, and what is said when that fails."""

import errno
import io
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import made
import numpy as np
import pytest

from posecast.pipeline.sources.archives import list_archive
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

UNIX_TIMES = struct.pack("<HHBI", 0x5455, 5, 1, 0)  # the extra field of `zip -r`, which zipfile seeks past


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_threads_read_the_members_of_one_zip(tmp_path, method, monkeypatch):
    contents = [np.random.default_rng(n).integers(0, 9, 300 * n, np.uint8).tobytes() for n in range(40)]
    contents.append(np.random.default_rng(0).bytes(600_000))  # several blocks
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number, content in enumerate(contents):
            info = zipfile.ZipInfo(f"{number}.avi")
            info.extra = UNIX_TIMES
            archive.writestr(info, content, method)
    files = [RawFile.at(copy) for copy, _ in list_archive(tmp_path / "a.zip")]
    inside, most, real = [], [], zipfile.ZipFile.open

    def counted(*arguments):
        """Stands for the versions of Python in which two threads inside `open` corrupt each other's reads."""
        inside.append(1)
        most.append(len(inside))
        try:
            return real(*arguments)
        finally:
            inside.pop()

    monkeypatch.setattr(zipfile.ZipFile, "open", counted)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda file: file.read(1), files * 4)) == contents * 4
    finally:
        sys.setswitchinterval(interval)
    assert max(most, default=1) == 1


def test_no_flipped_bit_in_a_zip_gives_wrong_bytes(tmp_path):
    content = made.ntu_text(made.walk(1))
    path = made.write_zip(tmp_path / "a.zip", {"a": content})
    ((copy, _),), good, refused = list_archive(path), path.read_bytes(), 0
    for place in range(0, len(good), 3):
        flipped = tmp_path / f"{place}.zip"
        flipped.write_bytes(good[:place] + bytes([good[place] ^ 16]) + good[place + 1 :])
        try:
            assert RawFile.at(copy._replace(source=str(flipped))).read(1) == content
        except DamagedInputError as error:
            assert "fetch it again" in str(error) or "unpack it" in str(error)
            refused += 1
        except Exception as error:
            assert "has gone or changed" in str(error)
    assert refused > 100


@pytest.mark.parametrize("name", ["a.zip", "a.7z", f"{made.VAL}.skeleton"])
def test_a_file_that_may_not_be_read_is_not_to_be_fetched_again(cli, raw, monkeypatch, name):
    made.write(raw, made.ntu_files([made.TRAIN]))
    files = made.ntu_files([made.VAL])
    {".zip": made.write_zip, ".7z": made.write_7z}.get(Path(name).suffix, lambda _, f: made.write(raw, f))(
        raw / name, files
    )
    real = io.open

    def guarded(path, *arguments, **options):  # permissions do not bind root, as which CI runs
        if str(path).endswith(name):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", guarded)
        said = cli("prepare", "ntu", "--raw", raw, status=1)
    assert "permission to read it" in said
    assert "fetch" not in said
    cli("prepare", "ntu")
