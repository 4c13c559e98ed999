"""Images and poses line up, and no feature from a wrong frame is stored."""

import io
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import made
import numpy as np
import plain
import pytest
from made import TRAIN, TRAIN_2, numbered_video, shown_number, stored, walk, write, write_7z, write_zip
from PIL import Image

from posecast.cache import PosecastError, Windows
from posecast.pipeline.datasets import kinect, ntu
from posecast.pipeline.vision.images import resize
from posecast.pipeline.vision.video import Video
from posecast.pipeline.vision.writing import video_bytes


@dataclass
class Kind:
    dataset: str
    clips: tuple[str, str]
    skeleton: str
    video: str
    encode: object
    flags: tuple[str, ...] = ()

    def files(self, poses, video):
        """The first clip as given, and a sound second one."""
        files = {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30, frame_size=[1920, 1080])}
        files["clips.toml"] += b'splits = { train = ["s1"] }'
        for clip, own, film in zip(self.clips, (poses, walk(50, 5)), (video, numbered_video()), strict=True):
            files |= {clip + self.skeleton: self.encode(own), clip + self.video: film}
        return files


def with_pixels(poses):
    return made.npz_bytes(positions=poses, pixels=kinect.project(poses * 1000))


KINDS = {
    "ntu": Kind("ntu", (TRAIN, TRAIN_2), ".skeleton", "_rgb.avi", made.ntu_text),
    "pku": Kind("pku", ("A01N01-L", "A02N01-L"), ".txt", "_color.avi", made.pku_text, ("--crop-source", "projection")),
    "clips": Kind("clips", ("s1_a", "s1_b"), ".npz", ".avi", with_pixels),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.mark.parametrize("codec", [{}, {"codec": "libx264", "container": "mp4"}], ids=["mpeg4", "h264"])
def test_image_and_pose_line_up_also_after_a_gap(kind, cli, raw, cache, encoder, codec):
    poses = walk(66, 0)
    poses[:, made.JOINTS.index("head"), 2] += np.arange(66) / 1000  # the pose shows its frame number too
    depth = poses[0, made.JOINTS.index("head"), 2] - poses[0, 0, 2]
    poses[:2], poses[14:16] = np.nan, np.nan
    write_zip(raw / "a.zip", kind.files(poses, numbered_video(66, **codec)))
    cli("prepare", kind.dataset, "--raw", raw, *kind.flags)
    windows = Windows(cache, kind.dataset, with_features=True)
    items = [item for item in windows if item["clip"] == kind.clips[0]]
    assert [item["frame"] for item in items] == list(range(27, 36))
    for item in items:
        assert shown_number(item["features"]) == item["frame"]
        assert round(item["observed"][-1, windows.skeleton.index("head"), 2] - 1000 * depth) == item["frame"]


def zeroed(content, share, length):
    start = int(share * len(content))
    return content[:start] + bytes(length) + content[start + length :]


DAMAGE = {
    "cut short": lambda: numbered_video()[: len(numbered_video()) * 4 // 5],
    "zeroed early": lambda: zeroed(numbered_video(), 0.2, 2000),
    "zeroed after the last frame needed": lambda: zeroed(numbered_video(), 0.8, 2000),
    "longer": lambda: numbered_video(51),
    "shorter": lambda: numbered_video(49),
    "empty": lambda: b"",
    "a playlist": lambda: b"ffconcat version 1.0\nfile other.avi\n",
    "another shape": lambda: numbered_video(size=(320, 240)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_video_is_named_and_costs_only_its_features(kind, cli, raw, cache, encoder, damage):
    write(raw, kind.files(walk(), DAMAGE[damage]()))
    said = cli("prepare", kind.dataset, "--raw", raw, *kind.flags, status=1)
    assert kind.clips[0] + kind.video in said
    assert damage != "another shape" or "320x240" in said
    assert {item["clip"] for item in Windows(cache, kind.dataset, with_features=True)} == {kind.clips[1]}
    assert len(Windows(cache, kind.dataset)) == 18
    write(raw, {kind.clips[0] + kind.video: numbered_video()})
    cli("prepare", kind.dataset)
    assert len(Windows(cache, kind.dataset, with_features=True)) == 18


@pytest.mark.parametrize("codec", [{}, {"codec": "libx264"}], ids=["mpeg4", "h264"])
def test_zeroed_bytes_anywhere_never_give_a_wrong_feature(cli, raw, cache, encoder, codec):
    good, random = numbered_video(**codec), np.random.default_rng(0)
    clips = [f"S001C001P001R001A{action:03d}" for action in range(1, 61)]
    videos = [good] + [zeroed(good, random.random(), random.choice([200, 2000, 9000])) for _ in clips[1:]]
    text = made.ntu_text(walk())
    for clip, video in zip(clips, videos, strict=True):
        write(raw, {f"{clip}.skeleton": text, f"{clip}_rgb.avi": video})
    cli("prepare", "ntu", "--raw", raw, status=1)
    features = {clip: array for (_, clip, name), array in stored(cache).items() if name == "features"}
    assert len(features) < 15
    for array in features.values():
        np.testing.assert_array_equal(array, features[clips[0]])


def test_files_are_joined_by_name_and_strays_are_reported(kind, cli, raw, cache, encoder):
    files = kind.files(walk(), numbered_video())
    stray = kind.clips[0].replace("1", "2") + kind.video
    files[stray] = files.pop(kind.clips[0] + kind.video)
    cli("prepare", kind.dataset, "--raw", write_7z(raw / "a.7z", files), *kind.flags)
    status = cli("status", kind.dataset, "--json")
    assert (status["windows"]["train"], status["windows_with_features"]["train"]) == (18, 9)
    assert status["clips"]["without_video"] == 1
    assert status["without_skeleton"] == [f"{raw / 'a.7z'}:{stray}"]


@pytest.mark.parametrize("size", [(1920, 1080), (960, 540)])
def test_the_box_scales_with_the_video_and_is_black_outside(kind, cli, raw, cache, encoder, tmp_path, size):
    image = np.full((1080, 1920, 3), 100, np.uint8)
    image[400:440, 1600:1640] = (250, 20, 20)
    write(raw, kind.files(walk(42, 0, x=2.0), video_bytes([cv2.resize(image, size)] * 42)))
    cli("prepare", kind.dataset, "--raw", raw, *kind.flags)
    cli("crop", kind.dataset, "--write-images", tmp_path / "crops")
    left, top, right, _ = stored(cache, kind.dataset)["crop", kind.clips[0], "box"][0]
    crop = cv2.resize(cv2.imread(str(tmp_path / "crops" / kind.clips[0] / "000011.jpg")), (900, 900))
    assert right > 1950
    assert crop[:, 1930 - left :].max() < 5
    red = np.argwhere(crop[..., 2] > 200).mean(axis=0)
    np.testing.assert_allclose(red, (420 - top, 1620 - left), atol=2)


@pytest.mark.parametrize(("frames", "status"), [(898, 0), (903, 0), (896, 1), (904, 1)])
def test_a_long_pku_video_may_differ_by_a_few_frames(cli, raw, encoder, frames, status):
    write(raw, {"0002-L.txt": made.pku_text(walk(900, 0)), "0002-L.avi": numbered_video(frames, (96, 54))})
    cli("prepare", "pku", "--raw", raw, "--crop-source", "projection", "--future", "880", status=status)
    assert cli("status", "pku", "--json")["windows_with_features"]["train"] == (0 if status else 9)


def test_a_video_whose_notes_are_not_utf8_is_read(cli, raw, encoder):
    film = numbered_video()
    assert b"Lavf" in film  # the name of the program that wrote it
    files = {"a.npz": with_pixels(walk(50)), "a.avi": film.replace(b"Lavf", "Café".encode("latin-1"))}
    write(raw, files | {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30, frame_size=[1920, 1080])})
    cli("prepare", "clips", "--raw", raw)
    assert sum(cli("status", "clips", "--json")["windows_with_features"].values()) == 9


def test_a_phone_video_is_turned_upright(cli, raw, encoder, tmp_path):
    sideways = np.full((180, 320, 3), 40, np.uint8)
    sideways[:, :160] = 220
    content = io.BytesIO()
    with (
        av.open(io.BytesIO(video_bytes([sideways] * 42, "libx264", "mp4"))) as source,
        av.open(content, "w", "mp4") as out,
    ):
        stream = out.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(-90)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            out.mux(packet)
    files = {
        "a.npz": made.npz_bytes(positions=walk(42), pixels=np.full((42, 25, 2), (90, 160))),
        "a.mp4": content.getvalue(),
    }
    write(raw, files | {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30, frame_size=[180, 320])})
    assert "a.mp4: the video is tagged with a rotation by 90" in cli("prepare", "clips", "--raw", raw, "--crop-px", 100)
    cli("crop", "clips", "--write-images", tmp_path)
    expected = cv2.VideoCapture(str(raw / "a.mp4")).read()[1][110:210, 40:140]
    assert np.abs(cv2.imread(str(tmp_path / "a/000011.jpg")).astype(int) - expected).mean() < 3
    assert expected[:40].mean() > 200


@pytest.mark.parametrize("route", ["onnxruntime", "torch", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_features_equal_the_plain_computation(cli, raw, cache, tiny_backbone, monkeypatch, tmp_path, route):
    import timm
    import torch

    if route == "torch":
        monkeypatch.setenv("POSECAST_MODELS", str(tmp_path))
        monkeypatch.setattr(torch.onnx, "export", None)
    images = np.random.default_rng(0).integers(0, 255, (44, 9, 16, 3), np.uint8)
    video = video_bytes(cv2.resize(image, (1920, 1080)) for image in images)
    write(raw, {f"{TRAIN}.skeleton": made.ntu_text(walk(44)), f"{TRAIN}_rgb.avi": video})
    said = cli("prepare", "ntu", "--raw", raw, *tiny_backbone, "--device", "cuda" if route == "cuda" else "cpu")
    assert ("stays on torch, which is slower (TypeError: 'NoneType'" in said) == (route == "torch")
    arrays = stored(cache)
    model = timm.create_model(
        "test_resnet", pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": tiny_backbone[3]}
    )
    corners = dict(zip(range(11, 14), arrays["crop", TRAIN, "box"][:, :2], strict=True))
    inputs = plain.network_inputs(
        raw / f"{TRAIN}_rgb.avi", corners, 64, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    )
    expected = model.eval()(torch.from_numpy(np.concatenate(list(inputs)))).detach().numpy()
    within = (2e-2 if route == "cuda" else 2e-3) * expected.max()  # a GPU computes in float16
    np.testing.assert_allclose(arrays["features", TRAIN, "features"], expected, rtol=0.01, atol=within)


def test_absent_weights_are_an_error_that_says_how_to_get_them(cli, raw, tmp_path):
    wrong = write(tmp_path, {"wrong.safetensors": b"no weights"}) / "wrong.safetensors"
    write(raw, made.ntu_files([TRAIN], videos=True))
    assert "posecast fetch" in cli("prepare", "ntu", "--raw", raw, "--backbone-weights", wrong, status=1)
    assert cli("status", "ntu", "--json")["windows_with_features"]["train"] == 0


def test_a_file_that_would_leave_layers_random_is_refused(tiny_backbone, tmp_path):
    import safetensors.torch

    from posecast.pipeline.vision.backbone import Backbone

    weights, path = safetensors.torch.load_file(tiny_backbone[3]), str(tmp_path / "part.safetensors")
    del weights["fc.weight"], weights["fc.bias"]
    safetensors.torch.save_file(weights, path)
    whole = Backbone("test_resnet", tiny_backbone[3], 64)
    assert Backbone("test_resnet", path, 64).weights_sha256 == whole.weights_sha256
    del weights["layer1.0.conv1.weight"]
    safetensors.torch.save_file(weights, path)
    with pytest.raises(PosecastError, match="lacks weights of test_resnet"):
        Backbone("test_resnet", path, 64)


def test_downloaded_weights_load_without_asking_the_hub(tiny_backbone, tmp_path, monkeypatch):
    from posecast.pipeline.vision.backbone import Backbone

    files = {"refs/main": b"0" * 40, f"snapshots/{'0' * 40}/model.safetensors": Path(tiny_backbone[3]).read_bytes()}
    write(tmp_path / "models--timm--test_resnet.r160_in1k", files)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", None)
    assert Backbone("test_resnet.r160_in1k", "", 64).size == (64, 64)


@pytest.mark.parametrize("corner", [(501, 93), (-333, -7), (1400, 611), (5000, 0)])
def test_the_cut_and_resize_equal_pils(corner):
    noise = np.random.default_rng(0).integers(0, 255, (270, 480, 3), np.uint8)
    content = io.BytesIO(video_bytes([cv2.resize(noise, (1920, 1080))]))
    video = Video(None, content, {"length": [1]}, ntu.dataset())
    (frame,) = video.frames(np.array([0]))
    box = (*corner, corner[0] + 900, corner[1] + 900)
    crop, expected = video.cut(frame, np.array(box)), frame.to_image().crop(box)
    np.testing.assert_array_equal(resize(crop, (224, 224)), expected.resize((224, 224), Image.Resampling.BILINEAR))
    differences = abs(resize(crop, (300, 300)).astype(int) - expected.resize((300, 300), Image.Resampling.BILINEAR))
    assert differences.max() <= 1  # PIL rounds twice


@pytest.mark.parametrize("shape", [(900, 900, 3), (450, 450, 3), (100, 100, 3), (300, 300, 3)])
def test_the_gpus_resize_is_within_a_grey_level_of_the_cpus(shape):
    import torch

    from posecast.pipeline.vision.gpu import fit
    from posecast.pipeline.vision.images import resize

    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.testing.assert_allclose(fit(torch.from_numpy(image)[None], 300, 300)[0].int(), resize(image, (300, 300)), atol=1)
