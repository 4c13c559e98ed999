"""Live forecasts, forecasts from files, and exports."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import av
import made
import numpy as np
import pytest
import torch
from bodies import STANDING
from made import TEST, walk, write
from manual import blocks
from PIL import Image

from posecast.cache import Windows
from posecast.cli import main
from posecast.core.errors import InputError, PosecastError
from posecast.forecast import Forecaster
from posecast.motion.axes import rotate
from posecast.pipeline.datasets import h36m, kinect
from posecast.train import train
from posecast.train.models import MODELS
from posecast.train.network import load_network
from posecast.train.run import Run
from posecast.train.storage.tensors import read_metadata, read_tensors, write_tensors

KEPT = [made.JOINTS.index(joint) for joint in kinect.kept().joints]
POSES = walk(50, 13) * 1000  # of the clip TEST
SMALL = {"model": "traj-gcn", "width": 8, "blocks": 1, "steps": 6, "learning_rate": 0.2, "keep": "last"}


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_backbone):
    """Raw files, their shards, a plain run and a gated one."""
    folder = tmp_path_factory.mktemp("forecast")
    images = np.random.default_rng(0).integers(0, 255, (50, 9, 16, 3), np.uint8).repeat(60, 1).repeat(60, 2)
    files = made.ntu_files(videos=True) | {f"{TEST}_rgb.avi": made.video_bytes(images)}
    files |= {f"{clip}.skeleton": made.ntu_text(walk(50, 14 + n)) for n, clip in enumerate(made.MORE_VAL)}
    words = ["prepare", "ntu", "--cache", folder, "--raw", write(folder / "raw", files), *tiny_backbone]
    main(list(map(str, words)), standalone_mode=False)
    train(folder, "ntu", folder / "plain", **SMALL)
    run = train(folder, "ntu", folder / "gated", iaa="p3", iaa_layers=1, seed=1, **SMALL)
    model = load_network(run).model  # an untrained backbone's vectors are faint, so the gate is made to heed them
    vectors = torch.tensor(np.stack([item["features"] for item in Windows(folder, "ntu", "test", with_features=True)]))
    of_image, of_pose = model.trunk.gate.of_image[0], model.trunk.gate.of_pose[0]
    of_image.weight.data = torch.randn(of_image.weight.shape) / vectors.norm(dim=1).mean() * 5
    of_image.bias.data, of_pose.weight.data = -of_image.weight.data @ vectors.mean(dim=0), 0 * of_pose.weight.data
    changed = {f"model.{name}": tensor.numpy() for name, tensor in model.state_dict().items()}
    write_tensors(run.weights_path, read_tensors(run.weights_path) | changed, **read_metadata(run.weights_path))
    return folder


@pytest.fixture(scope="module")
def plain(home):
    return Forecaster.load(home / "plain")


@pytest.fixture(scope="module")
def gated(home):
    return Forecaster.load(home / "gated")


def from_shards(home, name):
    """The forecasts for TEST's windows as the trainer's model makes them, in the camera's coordinates."""
    items = Windows(home, "ntu", "test", with_features=True).__getitems__(list(range(9)))
    observed, features = (torch.tensor(np.stack([item[key] for item in items])) for key in ("observed", "features"))
    return load_network(Run.open(home / name)).predict(observed, features).numpy() + POSES[11:20, None, :1]


def frames_of(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def test_raw_kept_batched_and_shifted_poses_give_the_forecasts_of_the_shards(home, plain):
    expected = from_shards(home, "plain")
    assert np.abs(expected[0] - POSES[11, KEPT]).max() > 5
    np.testing.assert_allclose(plain.predict(POSES[:12]), expected[0], atol=0.01)
    np.testing.assert_allclose(plain.predict(torch.tensor(POSES[:12, KEPT]), image="unused"), expected[0], atol=0.01)
    np.testing.assert_allclose(plain.predict((POSES[:12] + 9000).tolist()), expected[0] + 9000, atol=0.01)
    windows = np.stack([POSES[first : first + 12] for first in range(39)])
    np.testing.assert_allclose(plain.predict(windows)[:9], expected, atol=0.01)
    assert plain.predict(windows[:0]).shape == (0, 30, 22, 3)
    centred = Windows(home, "ntu", "test")[0]["observed"]
    np.testing.assert_allclose(plain.predict(centred), expected[0] - POSES[11, 0], atol=0.01)


def test_forecasts_share_no_memory_with_the_caller(plain):
    stream, reused = plain.stream(), torch.empty(25, 3)
    future = [stream.push(reused.copy_(torch.tensor(pose))) for pose in POSES[:12]][-1]
    np.testing.assert_array_equal(future, plain.predict(POSES[:12]))
    future += 500
    np.testing.assert_array_equal(stream.latest.radius(), plain.forecast(POSES[:12]).radius())


def test_a_run_takes_the_callers_joints_units_and_axes(home, plain):
    expected = plain.forecast(POSES[:12])
    names = [f"rig:{joint.title()}" for joint in reversed(made.JOINTS)]
    model = Forecaster.load(home / "plain", joints=names, units="in", up="z")
    forecast = model.forecast(rotate(POSES[:12, ::-1], "y", "z") / 25.4)
    future, radius = 25.4 * rotate(forecast.future, "z", "y")[:, ::-1], 25.4 * forecast.radius()[:, ::-1]
    assert model.joints == model.recorded_joints == names
    np.testing.assert_allclose(future[:, KEPT], expected.future, atol=0.05)
    np.testing.assert_allclose(radius[:, KEPT], expected.radius(), rtol=0.01)
    np.testing.assert_allclose(future[:, 1] - future[:, 0], [POSES[11, 1] - POSES[11, 0]] * 30, atol=0.05)
    assert len(Forecaster.load(home / "plain", joints="azure-kinect").joints) == 32
    with pytest.raises(PosecastError, match=r"needs joints that these poses lack: right_foot, left_foot, spine_base"):
        Forecaster.load(home / "plain", joints="coco")


def test_a_run_bridges_a_short_loss_and_names_a_long_one(plain):
    stream, reasons = plain.stream(), []
    for frame, pose in enumerate(POSES[:40].copy()):
        pose[1] = np.nan  # spine_mid, which the run does not need
        pose[3] *= not 15 <= frame < 30
        stream.push(pose)
        reasons.append(stream.reason)
    assert [frame for frame, reason in enumerate(reasons) if not reason] == [*range(11, 24), *range(30, 40)]
    assert reasons[24].endswith("not been tracked for over 0.3 s: head")


def test_a_converted_run_forecasts_with_numpy_and_onnxruntime_alone(home, plain):
    script = f"""
import sys, numpy
from posecast.forecast import Forecaster
for model in Forecaster.load({str(home / "plain")!r}), Forecaster.pretrained():
    stream = model.stream()
    for pose in numpy.array({POSES[:12].tolist()}):
        stream.push(pose)
    assert stream.latest.radius().shape == (30, len(model.joints))
heavy = {{"torch", "h5py", "cv2", "numba", "scipy", "matplotlib"}} & sys.modules.keys()
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_live_frames_give_the_forecasts_of_the_shards(home, gated):
    expected, frames = from_shards(home, "gated"), frames_of(home / f"raw/{TEST}_rgb.avi")
    pixels, stream = kinect.project(POSES) / 2, gated.stream()  # the video has half the size
    live = [stream.push(POSES[t] - 5000, frames[t], pixels=pixels[t]) for t in range(20)]
    assert all(future is None for future in live[:11])
    np.testing.assert_allclose(live[11:], expected - 5000, atol=0.01)
    np.testing.assert_allclose(gated.predict(POSES[:12], frames[11]), expected[0], atol=0.01)
    np.testing.assert_allclose(gated.predict([POSES[:12], POSES[1:13]], frames[11:13]), expected[:2], atol=0.01)
    assert np.abs(gated.predict(POSES[:12], 0 * frames[11]) - expected[0]).max() > 1
    item = Windows(home, "ntu", "test", with_features=True)[0]
    np.testing.assert_allclose(gated.predict(POSES[:12], item["features"]), expected[0], atol=0.01)
    assert stream.push(POSES[20] - 5000) is None and "needs an image" in stream.reason
    assert stream.push(POSES[21] - 5000, frames[21], pixels=pixels[21]) is not None


def test_the_detector_places_a_live_crop_and_holds_it(home, detector):
    gated, frame = Forecaster.load(home / "gated"), frames_of(home / f"raw/{TEST}_rgb.avi")[0]
    gated.run.preparation.update(crop_source="detector", detector_pick="confident")
    stream = gated.stream()
    seen = [stream.push(POSES[0], frame) for _ in range(12)][-1]
    np.testing.assert_allclose(
        seen, Forecaster.load(home / "gated").predict(POSES[[0] * 12], frame, pixels=[[900, 150]])
    )
    detector.found = [[0, 0, 0, 0, 0]]
    np.testing.assert_array_equal(stream.push(POSES[0], frame), seen)
    stream.reset()
    assert all(stream.push(POSES[0] + 10**5, frame) is None for _ in range(12))


@pytest.mark.parametrize("gap", ["none", "skipped", "jump", "refused"])
def test_a_gap_in_tracking_resets_the_history(plain, gap):
    stream, poses, numbers = plain.stream(), list(POSES[:40].copy()), list(range(40))
    if gap in ("skipped", "jump"):
        numbers[15:] = np.array(numbers[15:]) + (gap == "skipped")
        poses[15:] = POSES[15:40] + 600 * (gap == "jump")
    else:
        poses[14] = {"none": None, "refused": POSES[14] / 1000}[gap]
    live = {}
    for frame, (pose, number) in enumerate(zip(poses, numbers, strict=True)):
        try:
            live[frame] = stream.push(pose, frame=number)
        except InputError:
            assert (gap, frame) == ("refused", 14)
    assert [frame for frame in live if live[frame] is not None and frame != 14] == [11, 12, 13, *range(26, 40)]
    np.testing.assert_array_equal(live[26], plain.predict(poses[15:27]))


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (POSES[:12] / 1000, "metres: multiply by 1000"),
        (POSES[:12] / 10, "centimetres"),
        (POSES[:12] * 1000, "another unit"),
        (POSES[:11], r"\(12, joints, 3\) or \(batch, 12, joints, 3\) with 22 or 25 joints, not \(11, 25, 3\)"),
        (POSES[:12, :17], "22 or 25 joints"),
        (POSES[:12].reshape(12, 75), "must have the shape"),
        ("poses", "array of numbers"),
        (np.where(np.arange(25)[:, None] == 3, np.nan, POSES[:12]), "head is missing"),
        (np.where(np.arange(25)[:, None] == 0, 0, POSES[:12]), "spine_base is missing"),
    ],
)
def test_wrong_poses_are_refused_with_the_cause(plain, poses, message):
    with pytest.raises(InputError, match=message):
        plain.predict(poses)


@pytest.mark.parametrize(
    ("shift", "image", "message"),
    [
        (0, None, "uses an image"),
        (0, np.zeros((1080, 1920, 3)), "RGB bytes"),
        (0, np.zeros((3, 1080, 1920), np.uint8), "RGB bytes"),
        (0, np.zeros((480, 640, 3), np.uint8), "scaled evenly"),
        (0, np.zeros(7), "finite numbers"),
        (-POSES[11, 0], np.zeros((1080, 1920, 3), np.uint8), "not in the camera's coordinates"),
    ],
)
def test_wrong_images_are_refused_with_the_cause(gated, shift, image, message):
    with pytest.raises(InputError, match=message):
        gated.predict(POSES[:12] + shift, image)


def test_a_conversion_is_kept_until_it_is_damaged_or_the_weights_change(home, plain, cli, tmp_path):
    run = shutil.copytree(home / "plain", tmp_path / "run")
    (kept,) = run.glob("*.onnx")
    content = kept.read_bytes()
    assert b"site-packages" not in content
    identity = kept.stat().st_ino, kept.stat().st_mtime_ns
    Forecaster.load(run)
    assert (kept.stat().st_ino, kept.stat().st_mtime_ns) == identity
    kept.write_bytes(content[:9000] + bytes([content[9000] ^ 64]) + content[9001:])
    np.testing.assert_array_equal(Forecaster.load(run).predict(POSES[:12]), plain.predict(POSES[:12]))
    cli("train", "ntu", "--cache", home, "--out", run, "--steps", "12")
    assert np.abs(Forecaster.load(run).predict(POSES[:12]) - plain.predict(POSES[:12])).max() > 1
    assert len(list(run.glob("*.onnx"))) == 1


@pytest.mark.parametrize("name", MODELS)
def test_onnx_alone_agrees_with_torch(home, cli, tmp_path, name):
    shape = {"traj-gcn": ["--width", "8", "--blocks", "1"], "msr-gcn": ["--width", "8"]}.get(name, ["--blocks", "1"])
    gate = ["--iaa", "p2", "--iaa-layers", "1"] if name in ("traj-gcn", "irb") else []
    cli("train", "ntu", "--cache", home, "--out", tmp_path, "--model", name, *shape, *gate, "--steps", "3")
    cli("export", "onnx", tmp_path)
    run = Run.open(tmp_path)
    inputs = {"observed": np.float32([POSES[first : first + 12, KEPT] for first in range(5)])}
    inputs |= {"features": np.random.default_rng(0).random((5, run.image_size), np.float32)} if gate else {}
    np.savez(tmp_path / "inputs.npz", **inputs)
    script = """
import sys, numpy, onnxruntime
session, inputs = onnxruntime.InferenceSession("model.onnx"), dict(numpy.load("inputs.npz"))
pieces = [session.run(["future"], {k: v[part] for k, v in inputs.items()})[0] for part in (slice(1), slice(1, 5))]
numpy.save("future.npy", numpy.concatenate(pieces))
assert "torch" not in sys.modules and session.get_modelmeta().custom_metadata_map["units"] == "mm"
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    observed, *features = map(torch.tensor, inputs.values())
    origin = run.skeleton.origin(observed, 11)
    expected = load_network(run).predict(observed - origin, *features) + origin
    np.testing.assert_allclose(np.load(tmp_path / "future.npy"), expected, rtol=0, atol=0.1)


def test_a_human36m_model_takes_whole_poses_anywhere(cli, raw, tmp_path):
    angles = np.random.default_rng(0).normal(0, 0.01, (160, 99)).cumsum(axis=0)
    files = {f"S{subject}/walking_1.txt": made.rows_text(angles / subject, ",") for subject in (1, 11)}
    cli("prepare", "h36m", "--raw", write(raw, files))
    cli("train", "h36m", "--out", tmp_path / "run", "--model", "simlpe", "--blocks", "1", "--steps", "2")
    model, poses = Forecaster.load(tmp_path / "run"), h36m.forward_kinematics(angles[:100:2, 3:].reshape(-1, 32, 3))
    observed = Windows(tmp_path / "shards", "h36m", observed=50, future=10)[0]["observed"]
    future = model.predict(observed)
    assert future.shape == (25, 22, 3)
    travel = 60.0 * np.arange(1, 51)[:, None, None]
    np.testing.assert_allclose(model.predict(poses + travel), future + 3000, atol=0.05)
    with pytest.raises(InputError, match="relative to the hips"):
        model.predict(observed + 3000)
    cli("predict", tmp_path / "run", raw / "S1/walking_1.txt", "--out", tmp_path, "--frame", "49")
    np.testing.assert_allclose(np.load(tmp_path / "walking_1.forecast.npz")["future"], [future], atol=0.05)


@pytest.mark.parametrize("kind", [".skeleton", ".txt", ".csv"])
def test_predict_from_each_kind_of_file_with_its_video(home, cli, tmp_path, kind):
    poses = POSES / 1000
    poses[30] = np.nan
    text = {".skeleton": made.ntu_text, ".txt": made.pku_text, ".csv": made.csv_text}[kind](poses)
    files = {f"my take{kind}": text, "my take.avi": (home / f"raw/{TEST}_rgb.avi").read_bytes()}
    write(tmp_path, files | {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30, frame_size=[1920, 1080])})
    result = cli("predict", home / "gated", tmp_path / f"my take{kind}", "--out", tmp_path, "--json")
    arrays, animation, overlay = result["files"]
    assert np.load(arrays)["frame"].tolist() == [*range(11, 30), *range(42, 50)]
    np.testing.assert_allclose(np.load(arrays)["future"][:9], from_shards(home, "gated"), atol=0.01)
    assert Image.open(animation).n_frames == 42
    assert len(frames_of(overlay)) == 50


@pytest.fixture
def no_animation(monkeypatch):
    monkeypatch.setattr("posecast.forecast.drawing.animate", lambda *_, **__: b"")


@pytest.mark.parametrize(
    ("rate", "up", "units"), [(29.97, "y", "m"), (30, "z", "cm"), (120, "-y", "mm"), (100, "y", "m")]
)
def test_predict_takes_any_rate_axes_and_units(home, plain, cli, tmp_path, no_animation, rate, up, units):
    frames = np.arange(round(rate)) * 30 / round(rate)
    poses = POSES[0] + frames[:, None, None] * (POSES[1] - POSES[0])
    write(tmp_path, {"take.csv": made.csv_text(rotate(poses, "y", up) / {"m": 1000, "cm": 10, "mm": 1}[units])})
    cli("predict", home / "plain", tmp_path / "take.csv", "--units", units, "--recorded-fps", rate, "--out", tmp_path)
    arrays = np.load(tmp_path / "take.forecast.npz")
    assert (arrays["frame"].tolist(), arrays["fps"], arrays["up"]) == ([*range(11, 30)], 30, up)
    assert arrays["time"][0] == pytest.approx(11 / 30, abs=0.001)
    expected = plain.predict(POSES[0] + np.arange(12)[:, None, None] * (POSES[1] - POSES[0]))
    future = arrays["future"][0][:, [arrays["joints"].tolist().index(joint) for joint in plain.joints]]
    np.testing.assert_allclose(rotate(future, up, "y"), expected, atol=0.5)


def test_predict_tells_swapped_axes_from_rotated_ones_without_the_future(
    home, cli, tmp_path, monkeypatch, no_animation
):
    """The network is made to expect a person who walks away from the camera, and this one stops."""
    away = np.float32([0, 0, 10]) * np.arange(50, dtype=np.float32)[:, None, None]
    monkeypatch.setattr("posecast.forecast.networks.RunNetwork.predict", lambda _, seen: seen[:, -1:] + away[1:31])
    run = Run.open(shutil.copytree(home / "plain", tmp_path / "run"))
    replace(run, handedness=1).save()
    poses = STANDING + away
    poses[:, [made.JOINTS.index(joint) for joint in ("left_foot", "right_foot")], 2] += 120
    for convert in (lambda poses: poses[..., [0, 2, 1]], lambda poses: rotate(poses, "y", "z")):
        write(tmp_path, {"take.csv": made.csv_text(convert(poses[np.arange(50).clip(max=11)]) / 1000)})
        cli("predict", run, tmp_path / "take.csv", "--recorded-fps", 30, "--out", tmp_path)
        arrays = np.load(tmp_path / "take.forecast.npz")
        joints = [made.JOINTS.index(joint) for joint in arrays["joints"]]
        np.testing.assert_allclose(arrays["future"][0], convert(poses)[12:42, joints], atol=0.1)


def test_predict_forecasts_from_every_sample_of_a_slower_file(home, cli, tmp_path, no_animation):
    write(tmp_path, {"take.csv": made.csv_text(POSES[:25] / 1000)})
    cli("predict", home / "plain", tmp_path / "take.csv", "--recorded-fps", 25, "--out", tmp_path)
    arrays = np.load(tmp_path / "take.forecast.npz")
    assert (arrays["frame"].tolist(), arrays["fps"], arrays["future"].shape[1]) == ([*range(10, 25)], 25, 25)


def test_predict_from_one_observed_frame_passes_over_a_bad_one(home, cli, tmp_path, no_animation):
    run = train(home, "ntu", tmp_path / "run", **SMALL | {"observed": 1, "future": 2, "steps": 1})
    poses = walk(5)
    poses[2, 3] = 0
    write(tmp_path, {"a.skeleton": made.ntu_text(poses)})
    cli("predict", run, tmp_path / "a.skeleton", "--out", tmp_path)
    assert np.load(tmp_path / "a.forecast.npz")["frame"].tolist() == [0, 1, 3, 4]
    assert Forecaster.load(run, fps=60).predict(POSES[:1]).shape == (4, 22, 3)


def test_predict_pretrained_goes_on_without_a_lost_joint(cli, tmp_path, no_animation):
    poses = walk(40) * 100
    poses[15:, 7] = np.nan
    write(tmp_path, {"take.csv": made.csv_text(poses)})
    words = ["predict", "pretrained", tmp_path / "take.csv", "--units", "cm", "--recorded-fps", 30, "--out", tmp_path]
    assert cli(*words, "--json")["forecasts"] == 29
    arrays = np.load(tmp_path / "take.forecast.npz")
    expected = Forecaster.pretrained(up="y").forecast(10 * poses[:12])
    assert np.isfinite(arrays["future"]).all() and arrays["joints"].tolist() == made.JOINTS
    np.testing.assert_allclose(arrays["future"][0], expected.future, atol=0.5)
    np.testing.assert_allclose(arrays["radius"][0], expected.radius(), rtol=0.02)
    assert "the history has 0.17 s" in cli(*words, "--frame", 5, status=1)


def test_predict_names_what_it_lacks(home, cli, tmp_path):
    files = {"a.skeleton": made.ntu_text(walk(20)), "b.skeleton": made.ntu_text(walk(5)), "c.skeleton": b"1\nx"}
    write(
        tmp_path,
        files | {"d.json": b"", "f.csv": made.csv_text(walk(20)), "e.csv": b"", "long.avi": made.numbered_video(25)},
    )

    def predict(run, file, *flags, status):
        return cli("predict", home / run, tmp_path / file, "--out", tmp_path / "out", *flags, status=status)

    assert "--video" in predict("gated", "a.skeleton", status=2)
    assert "25 frames and its skeleton 20" in predict("gated", "a.skeleton", "--video", tmp_path / "long.avi", status=1)
    assert "not from 11 to 19" in predict("plain", "a.skeleton", "--frame", "5", status=2)
    assert "too few frames" in predict("plain", "b.skeleton", status=1)
    assert "line 2" in predict("plain", "c.skeleton", status=1)
    assert ".bvh, .c3d, .csv" in predict("plain", "d.json", status=2)
    assert "e.csv" in predict("plain", "e.csv", status=1)
    assert "or give --recorded-fps 30" in predict("plain", "f.csv", status=1)
    assert "leave out --units" in predict("plain", "a.skeleton", "--units", "cm", status=2)
    assert not (tmp_path / "out").exists()


def test_npz_holds_the_items_of_windows(home, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("posecast.pipeline.export.CHUNK", 4)
    cli(
        "export",
        "npz",
        "ntu",
        "--cache",
        home,
        "--out",
        tmp_path,
        "--with-features",
        "--observed",
        "13",
        "--future",
        "29",
    )
    arrays, windows = np.load(tmp_path / "train.npz"), Windows(home, "ntu", with_features=True, observed=13, future=29)
    for key in windows[0]:
        np.testing.assert_array_equal(arrays[key], [windows[number][key] for number in range(len(windows))])
    assert arrays["joints"].tolist() == windows.skeleton.joints


def test_pyskl_gets_clips_or_labelled_stretches_in_metres(home, cli, raw, tmp_path):
    cli("export", "pyskl", "ntu", "--cache", home, "--out", tmp_path / "ntu.pkl")
    data = pickle.loads((tmp_path / "ntu.pkl").read_bytes())
    assert data["split"]["xsub_val"] == [made.VAL, *made.MORE_VAL, TEST]
    (ours,) = (one for one in data["annotations"] if one["frame_dir"] == TEST)
    assert (ours["label"], ours["total_frames"]) == (0, 50)
    np.testing.assert_allclose(ours["keypoint"], [POSES / 1000], atol=1e-5)
    files = {"Data/0002-L.txt": made.pku_text(walk()), "Label/0002-L.txt": b"3,5,9,1\n51,20,50,2"}
    cli("prepare", "pku", "--raw", write(raw, files), "--no-images")
    cli("export", "pyskl", "pku", "--out", tmp_path / "pku.pkl")
    stretches = pickle.loads((tmp_path / "pku.pkl").read_bytes())["annotations"]
    assert [(one["label"], one["keypoint"].shape[1]) for one in stretches] == [(2, 4), (50, 30)]


def test_the_examples_in_the_docs_run(home, cli, tmp_path, monkeypatch, no_animation):
    monkeypatch.chdir(tmp_path)
    for name, run in {"first": "plain", "gated": "gated"}.items():
        shutil.copytree(home / run, f"runs/{name}")
    shutil.copytree(home / "ntu", "shards/ntu")
    shutil.copy(home / f"raw/{TEST}.skeleton", ".")
    write(tmp_path, {"walk.csv": made.csv_text(POSES / 10)})
    for line in "".join(blocks("forecasting.md", "sh")).splitlines():
        cli(*line.split()[1:])
    given = {"poses": POSES, "windows": np.float32([POSES[:12, KEPT]]), "joints_in_frame": kinect.project(POSES[11])}
    given["times"] = np.arange(50) / 30
    given["frame"], shapes = np.zeros((1080, 1920, 3), np.uint8), []
    for code in blocks("forecasting.md", "python") + blocks("skeletons.md", "python"):
        exec(code, given)
        shapes.append(np.shape(given["future"]))
    assert shapes[:-1] == [(30, 22, 3), (30, 25, 3), (30, 22, 3), (30, 22, 3), (), (1, 30, 22, 3)]
