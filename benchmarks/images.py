"""From videos to features and to boxes. Ours starts from a zip and writes shards; baselines get unpacked videos."""

import io
import json
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
import plain
from inputs import Inputs, clip_names, write_many_clips
from measure import PLAIN, POSECAST, Case, command

from posecast.core.devices import Machine
from posecast.pipeline import prepare
from posecast.pipeline.vision.weights import DEFAULT_BACKBONE

MIN_COSINE, MEAN_FRAMES = 0.999, 72


def cases(inputs: Inputs) -> Iterator[Case]:
    videos = inputs.videos()
    with zipfile.ZipFile(inputs.work / "videos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in videos.items():
            (inputs.work / name).write_bytes(content)
            archive.writestr(name, content)
    if inputs.device != "cpu":
        yield feeding(inputs)
        return
    prepare(inputs.cache, "ntu", [inputs.skeletons, inputs.work / "videos.zip"], name="videos", **inputs.backbone())
    write_corners(inputs)
    if not inputs.alone:
        convert_b3(inputs)
    for as_command in (False, True):
        sides = (partial(features, inputs, ours, as_command) for ours in (True, False))
        title = f"Videos to features, {'as a command' if as_command else 'from Python'}"
        yield Case(title, "frames", *sides, warm_up=0, commands=as_command)
    if (inputs.work / "features.npy").exists():  # unless the plain side was left out
        check_cosine(inputs)
    if find_spec("ultralytics"):
        write_pku(inputs)
        sides = (partial(boxes, inputs, ours) for ours in (True, False))
        yield Case("PKU videos to boxes, YOLOv5n", "frames", *sides, warm_up=0)


def check_cosine(inputs: Inputs) -> None:
    ours = np.concatenate([arrays["features"] for arrays in inputs.stored("features", name="videos").values()])
    pair = np.stack([ours, np.load(inputs.work / "features.npy")]).astype(float)
    cosine = (pair.prod(axis=0).sum(axis=1) / np.linalg.norm(pair, axis=2).prod(axis=0)).min()
    assert cosine >= MIN_COSINE or inputs.backbone(), f"the features differ from the plain ones: cosine {cosine}"


def convert_b3(inputs: Inputs) -> None:
    """Convert the baseline's network beforehand, as ours is."""
    import timm
    import torch

    model = timm.create_model(DEFAULT_BACKBONE, pretrained=not inputs.backbone(), num_classes=0).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 300, 300),), inputs.work / "b3.onnx", input_names=["x"], verbose=False)


def write_corners(inputs: Inputs) -> None:
    corners = {
        f"{clip}_rgb.avi": list(zip(arrays["frame"].tolist(), arrays["box"][:, :2].tolist(), strict=True))
        for clip, arrays in inputs.stored("features", name="videos").items()
    }
    (inputs.work / "corners.json").write_text(json.dumps(corners))


def features(inputs: Inputs, ours: bool, as_command: bool):
    frames = sum(map(len, json.loads((inputs.work / "corners.json").read_text()).values()))

    def work() -> None:
        if not ours:
            return command(*PLAIN, "encode_videos", inputs.work) if as_command else plain.encode_videos(inputs.work)
        inputs.forget("features", name="videos")
        if as_command:
            command(*POSECAST, "features", "ntu", "--cache", inputs.cache, "--name", "videos", "--device", "cpu")
        else:
            prepare(inputs.cache, "ntu", name="videos", stage="features", device="cpu")

    return frames, work


def write_pku(inputs: Inputs) -> None:
    """Write the same clips in PKU-MMD's layout, since none of its videos may be assumed."""
    poses = inputs.stored("parse")
    rows = inputs.stored("select")
    with zipfile.ZipFile(inputs.work / "pku.zip", "w") as archive:
        for take, (name, video) in enumerate(inputs.videos().items(), 2):
            body = np.nan_to_num(poses[name[:20]]["positions"][rows[name[:20]]["row"]]).reshape(-1, 75) / 1000
            with archive.open(f"{take:04d}-L.txt", "w") as text:
                np.savetxt(text, np.hstack([body, 0 * body]), "%.6f")
            archive.writestr(f"{take:04d}-L.avi", video)
    settings = {"detector": str(inputs.detector()), "observed": 1, "future": 1}  # PKU's long takes need every frame
    prepare(inputs.cache, "pku", [inputs.work / "pku.zip"], images=False, **settings)
    prepare(inputs.cache, "pku", stage="crop", device="cpu")


def boxes(inputs: Inputs, ours: bool):
    searched = [arrays["searched"].tolist() for arrays in inputs.stored("crop", "pku").values()]
    if not ours:
        from posecast.pipeline.vision.yolo import Detector

        detector, videos = Detector(inputs.detector()).eval(), [inputs.work / name for name in inputs.videos()]

    def work() -> object:
        if not ours:
            return [list(plain.detect_people(detector, *pair)) for pair in zip(videos, searched, strict=True)]
        inputs.forget("crop", "pku")
        return prepare(inputs.cache, "pku", stage="crop", device="cpu")

    return sum(map(len, searched)), work


def typical_video(inputs: Inputs) -> tuple[str, bytes]:
    """Return the video nearest to NTU's mean length, which decides the share of frames that are needed."""
    parsed = inputs.stored("parse")
    return min(inputs.videos().items(), key=lambda item: abs(len(parsed[item[0][:20]]["action"]) - MEAN_FRAMES))


def feeding(inputs: Inputs) -> Case:
    """Encode copies of one clip, 24 for each core and in as many shards, so that every core has work throughout."""
    cores, (name, video) = Machine().workers, typical_video(inputs)
    names = [clip for first in range(24) for clip in clip_names(360 * cores)[first::360]]
    files = {".skeleton": inputs.members(".skeleton")[f"{name[:20]}.skeleton"], "_rgb.avi": video}
    for suffix, content in files.items():
        with zipfile.ZipFile(inputs.work / "one.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"clip{suffix}", content)
        write_many_clips(inputs.work / "one.zip", inputs.work / f"fed{suffix}.zip", names, suffix)
    raw = list(inputs.work.glob("fed*.zip"))
    prepare(inputs.cache, "ntu", raw, name="fed", images=False, **inputs.backbone())
    prepare(inputs.cache, "ntu", name="fed", stage="crop")
    sides = (partial(feed, inputs, ours, len(names)) for ours in (True, False))
    return Case("Videos to features, against bare decoding", "videos", *sides, repeats=1)


def feed(inputs: Inputs, ours: bool, count: int):
    import av

    video = typical_video(inputs)[1]

    def decode(_: int) -> int:
        with av.open(io.BytesIO(video)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            return sum(1 for _ in container.decode(video=0))

    def work() -> object:
        if not ours:
            return list(ThreadPoolExecutor(Machine().workers).map(decode, range(count)))
        inputs.forget("features", name="fed")
        return prepare(inputs.cache, "ntu", name="fed", stage="features", device=inputs.device)

    return count, work
