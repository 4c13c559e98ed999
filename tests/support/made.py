"""Synthetic files whose right answers are known by hand."""

import io
import json
import zipfile

import h5py
import numpy as np

from posecast.cache.manifest import Manifest
from posecast.pipeline.datasets import kinect
from posecast.pipeline.synthetic.files import skeleton_text
from posecast.pipeline.synthetic.people import Stance, lower_oneself
from posecast.pipeline.vision.writing import video_bytes

TRAIN, TRAIN_2, VAL, TEST = (f"S001C001P00{performer}R001A001" for performer in (1, 2, 6, 3))
MORE_VAL = [VAL.replace("A001", f"A00{action}") for action in range(2, 6)]  # with VAL, enough for a radius
ACTOR = 72057594037931101
JOINTS = kinect.recorded().joints


def walk(frames=50, mm_a_frame=10.0, x=-0.3):
    """(frames, 25, 3) metres: a rigid body that moves along x."""
    pose = lower_oneself(Stance(x, 3.0, 0.3, 1.0), False, np.random.default_rng(0), 1).round(4)
    return pose + np.arange(frames)[:, None, None] * (mm_a_frame / 1000, 0, 0)


def ntu_text(poses):
    return skeleton_text({ACTOR: poses})


def pku_text(first, second=None):
    slots = np.stack([first, np.zeros_like(first) if second is None else second], axis=1)
    return rows_text(np.nan_to_num(slots).reshape(len(first), -1), " ")


def rows_text(rows, between):
    text = io.BytesIO()
    np.savetxt(text, rows, "%.6f", between)
    return text.getvalue()


def csv_text(poses, joints=JOINTS):
    header = ",".join(f"{joint}_{axis}" for joint in joints for axis in "xyz")
    return f"{header}\n".encode() + rows_text(poses.reshape(len(poses), -1), ",")


def npz_bytes(**arrays):
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def numbered_video(frames=50, size=(480, 270), **kind):
    """Frame t shows t in its grey level, under a texture that gives every frame some bytes."""
    noise = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 1))
    images = (np.roll(noise, t, 0) + np.full(3, 14 + 6 * (t % 38)) for t in range(frames))
    return video_bytes((image.astype(np.uint8) for image in images), **kind)


def shown_number(features):
    """The frame number that `GreyEncoder` saw."""
    return np.rint((np.asarray(features)[..., 0].astype(float) - 12.5) / 6).astype(int)


class GreyEncoder:
    """Stands in for the backbone. Its vector is the image's central grey level, and its share of black."""

    size, weights_sha256, resizes_up_to = (30, 30), "0" * 64, 0

    def __init__(self):
        self.images = 0

    def map(self, prepare, items):
        for image in map(prepare, items):
            self.images += 1
            yield np.array([image[10:20, 10:20].mean(), (image == 0).mean()])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def write_7z(path, files):
    import py7zr

    path.parent.mkdir(parents=True, exist_ok=True)
    with py7zr.SevenZipFile(path, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 1}]) as archive:
        for name, content in files.items():
            archive.writestr(content, name)
    return path


def ntu_files(clips=(TRAIN, TRAIN_2, VAL, TEST), frames=50, videos=False):
    files = {f"{clip}.skeleton": ntu_text(walk(frames, 10 + number)) for number, clip in enumerate(clips)}
    return files | {f"{clip}_rgb.avi": numbered_video(frames) for clip in clips if videos}


def h36m_files():
    random = np.random.default_rng(0)
    takes = {"S1/walking_1": 150, "S11/walking_1": 150, "S5/walking_1": 340, "S5/walking_2": 350, "S5/eating_1": 340}
    takes |= {"S5/smoking_1": 400, "S5/smoking_2": 400}
    return {f"{name}.txt": rows_text(random.normal(0, 0.01, (n, 99)).cumsum(axis=0), ",") for name, n in takes.items()}


def stored(cache, dataset="ntu", name="default"):
    """Every stored array by (stage, clip, array), read with h5py alone."""
    manifest, arrays = Manifest.open(cache, dataset, name), {}
    for stage, entry in manifest.stages.items():
        for path in (manifest.path(stage, shard) for shard in entry["shards"]):
            if path.exists():
                with h5py.File(path) as file:
                    for key, index in file.get("index", {}).items():
                        for clip, (start, stop, _) in zip(file["clips"]["name"], index[()], strict=True):
                            if start >= 0:
                                arrays[stage, clip.decode(), key] = file[key][start:stop]
    return arrays


def assert_same(first, second):
    assert first
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_array_equal(first[key], second[key], str(key))


def written(cache):
    """The identity of each shard file, which changes when it is written again."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.rglob("*.h5")}


def rewritten(cache, before):
    return {(p.parent.name.split("-")[0], p.stem) for p, mark in written(cache).items() if before.get(p) != mark}


def toml(**values):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()).encode()
