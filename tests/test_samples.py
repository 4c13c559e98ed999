"""Real recordings against values from a separate implementation. Needs POSECAST_SAMPLES."""

import re
import zipfile

import made
import numpy as np
import plain
import pytest
from made import stored, write

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.pipeline.datasets import kinect
from posecast.pipeline.inspect.anomalies import most_anomalous
from posecast.pipeline.preparation import prepare
from posecast.pipeline.vision import boxes
from posecast.train import evaluate

HORIZONS = ("80", "160", "320", "400", "560", "1000")
JACKET_CLIP = "S001C001P001R001A043"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("shards")


@pytest.fixture(scope="module")
def ntu(samples, cache):
    assert not prepare(cache, "ntu", [samples / "ntu"]).problems
    return stored(cache)


@pytest.fixture(scope="module")
def filmed(samples, tmp_path_factory):
    """For each clip with a video: its file, and the actor's (frames, 25, 5) as the plain parser reads them."""
    folder, clips = tmp_path_factory.mktemp("videos"), {}
    zipfile.ZipFile(samples / "ntu/nturgbd_rgb_s001.zip").extractall(folder)
    skeletons = zipfile.ZipFile(samples / "ntu/nturgbd_skeletons_s001_to_s017.zip")
    for video in sorted(folder.rglob("*.avi")):
        _, bodies, numbers = plain.parse_skeleton(skeletons.read(f"nturgb+d_skeletons/{video.name[:20]}.skeleton"))
        sightings = [numbers[[body == one for body in bodies]] for one in set(bodies)]
        clips[video.name[:20]] = video, max(sightings, key=lambda s: s[..., :3].reshape(-1, 3).var(axis=0).sum())
    assert len(clips) == 6
    return clips


def middles(numbers):
    return (np.nanmin(numbers[..., 3:], axis=1) + np.nanmax(numbers[..., 3:], axis=1)) / 2


@pytest.mark.parametrize(
    ("dataset", "folder", "flags", "clips", "windows", "errors"),
    [
        ("ntu", "ntu", [], 660, [22_072, 4_770, 3_663], [109.475, 118.378, 103.320]),
        ("ntu", "ntu", ["--recipe", "paper"], 660, [22_104, 4_774, 3_664], [109.446, 118.753, 103.448]),
        ("pku", "pku1", [], 4, [3_691, 1_912, 1_117], [97.078, 64.460, 104.958]),
        ("pku", "pku2", [], 1, [999, 0, 0], [154.673]),
    ],
)
def test_window_counts_and_zero_velocity(cli, samples, dataset, folder, flags, clips, windows, errors):
    cli("prepare", dataset, "--name", folder, "--raw", samples / folder, "--no-images", *flags)
    status = cli("status", dataset, "--name", folder, "--json")
    assert (status["clips"]["found"], status["clips"]["failed"]) == (clips, 0)
    assert list(status["windows"].values()) == windows
    for split, error in zip(("train", "val", "test"), errors, strict=False):
        scores = cli("evaluate", dataset, "--name", folder, "--model", "zero-velocity", "--split", split, "--json")
        assert scores["mpjpe"] == pytest.approx(error, abs=0.01)


def test_the_actor_of_pku2_is_chosen_over_its_ghost(cli, samples):
    cli("prepare", "pku", "--raw", samples / "pku2")
    bodies = cli("explain", "pku", "A10N08-L", "--json")["bodies"]
    assert [(body["frames"], body["chosen"]) for body in bodies] == [(1040, True), (728, False)]


def test_the_parser_equals_the_plain_one(samples, ntu):
    archive = zipfile.ZipFile(samples / "ntu/nturgbd_skeletons_s001_to_s017.zip")
    for member in archive.namelist()[::5]:
        frames, bodies, numbers = plain.parse_skeleton(archive.read(member))
        clip = member[-29:-9]
        assert (ntu["parse", clip, "frame"].tolist(), ntu["parse", clip, "body"].tolist()) == (frames, bodies)
        np.testing.assert_array_equal(
            np.nan_to_num(ntu["parse", clip, "positions"]), np.float32(numbers[..., :3] * 1000)
        )


def test_ghosts_change_the_choice_in_three_clips_which_then_top_the_contact_sheet(samples, ntu, cache):
    paper = prepare(cache, "ntu", samples / "ntu", name="paper", recipe="paper", images=False).manifest
    chosen = {key: bodies[0] for key, bodies in stored(cache, name="paper").items() if key[2] == "candidate"}
    haunted = [f"S001C001P002R002A0{action}" for action in (12, 13, 15)]
    assert sorted(key[1] for key in chosen if chosen[key] != ntu[key][0]) == haunted
    assert sorted(most_anomalous(paper, kinect.recorded(), 3)) == haunted


def test_every_feature_equals_plain_float32(cli, ntu, filmed):
    import timm
    import torch

    assert cli("status", "ntu", "--json")["windows_with_features"] == {"train": 145, "val": 40, "test": 30}
    model = timm.create_model("efficientnet_b3.ra2_in1k", pretrained=True, num_classes=0).eval()
    cosines = []
    for clip, (video, numbers) in filmed.items():
        corners = {frame: np.rint(middles(numbers)[frame]) - 450 for frame in range(11, len(numbers) - 30)}
        assert ntu["features", clip, "frame"].tolist() == list(corners)
        for image, vector in zip(plain.network_inputs(video, corners), ntu["features", clip, "features"], strict=True):
            with torch.inference_mode():
                cosines.append(
                    torch.cosine_similarity(model(torch.from_numpy(image)), torch.tensor(vector).float()[None])
                )
    print("least cosine", min(cosines).item())
    assert min(cosines) >= 0.999


def test_the_mixed_precision_backbone_equals_the_float32_one_on_any_cpu(ntu, filmed):
    import av

    from posecast.pipeline.vision.cpu import MixedPrecisionNetwork, OnnxNetwork
    from posecast.pipeline.vision.weights import DEFAULT_ENCODER, converted_path

    path = converted_path(DEFAULT_ENCODER)
    networks = [runtime(path.read_bytes(), path, 1, 1) for runtime in (MixedPrecisionNetwork, OnnxNetwork)]
    with av.open(filmed[JACKET_CLIP][0]) as container:
        person = next(container.decode(video=0)).to_ndarray(format="rgb24")[90:990:3, 510:1410:3]
    for image in (person, np.full_like(person, 128)):
        mixed, exact = (network([image])[0] for network in networks)
        assert mixed @ exact >= 0.999 * np.linalg.norm(mixed) * np.linalg.norm(exact)


@pytest.mark.parametrize("model", ["traj-gcn", "msr-gcn"])
def test_the_gated_models_train_on_the_clips_with_video(cli, ntu, tmp_path, model):
    cli("train", "ntu", "--model", model, "--iaa", "p1", "--iaa-layers", "1", "--epochs", "1", "--out", tmp_path)
    scores = cli("evaluate", "ntu", "--run", tmp_path, "--json")
    assert scores["windows"] == 30
    assert np.isfinite(scores["mpjpe"])


def test_real_videos_in_pku_layout_with_the_real_detector(cli, samples, cache, filmed, raw):
    takes = {clip: f"A{number:02d}N01-L" for number, clip in enumerate(filmed, 1)}
    for clip, (video, numbers) in filmed.items():
        write(
            raw, {f"{takes[clip]}.txt": made.pku_text(numbers[..., :3]), f"{takes[clip]}_color.avi": video.read_bytes()}
        )

    def distances(clip, *flags):
        words = ["pku", "--name", "detected", "--observed", "1", "--future", "1", *flags]
        if flags:
            cli("prepare", *words, "--raw", raw, "--no-images", "--detector", samples / "weights/yolov5n.pt")
            cli("crop", *words)
        box = stored(cache, "pku", "detected")["crop", takes[clip], "box"]
        return np.linalg.norm(boxes.centres(box) - middles(filmed[clip][1])[:-1], axis=1)

    on_the_jacket_clip = distances(JACKET_CLIP, "--crop-source", "detector")
    medians = [np.median(distances(clip)) for clip in filmed]
    tallies = cli("status", "pku", "--name", "detected", "--json")["tallies"]
    by_the_paper = distances(JACKET_CLIP, "--recipe", "paper")
    print(np.round(medians), on_the_jacket_clip.max(), tallies, by_the_paper.max(), (by_the_paper > 150).sum())
    assert max(medians) <= 25
    assert on_the_jacket_clip.max() <= 150
    assert by_the_paper.max() > 600
    assert tallies["crops on a detected box"] > 400


@pytest.fixture(scope="module")
def h36m(samples, cache):
    assert not prepare(cache, "h36m", [samples / "h36m"]).problems


def test_h36m_kinematics(h36m, cache):
    pose = stored(cache, "h36m")["parse", "S5_walking_1", "positions"][0]
    expected = [(-7.59, -885.42, 33.39), (-58.04, 642.08, -60.83), (621.97, 428.33, -52.85)]
    np.testing.assert_allclose(pose[[3, 15, 19]], expected, atol=0.01)


ZERO_VELOCITY = {
    "walking": ((32.84, 58.09, 98.04, 114.46, 128.71, 148.43), (33.90, 63.60, 109.81, 125.49, 145.86, 140.24)),
    "eating": ((18.69, 36.40, 68.30, 87.09, 116.47, 121.49), (16.49, 31.55, 55.26, 64.96, 81.35, 102.09)),
    "smoking": ((12.76, 23.41, 36.53, 40.34, 42.65, 71.60), (17.33, 32.60, 57.08, 66.29, 80.32, 101.10)),
    "greeting": ((29.37, 56.23, 109.42, 126.81, 131.08, 104.35), (30.81, 57.92, 97.27, 110.85, 130.60, 160.45)),
    "phoning": ((25.60, 46.08, 82.29, 93.56, 116.30, 163.84), (19.88, 37.30, 66.81, 78.40, 96.46, 127.50)),
    "posing": ((17.28, 34.96, 76.99, 93.35, 116.41, 229.67), (24.72, 47.87, 87.17, 103.52, 132.36, 195.03)),
    "purchases": ((32.01, 57.41, 85.62, 94.35, 111.03, 135.99), (27.00, 49.29, 80.62, 92.58, 112.13, 147.98)),
    "sitting": ((23.84, 48.75, 85.69, 96.56, 108.85, 134.08), (16.98, 31.67, 55.96, 66.32, 85.16, 122.72)),
    "takingphoto": ((16.26, 30.19, 58.14, 70.59, 89.34, 96.80), (17.05, 31.76, 57.25, 68.22, 88.36, 127.18)),
    "walkingdog": ((56.76, 94.92, 141.39, 160.64, 186.03, 181.46), (36.96, 65.34, 99.56, 110.34, 126.73, 160.79)),
    "walkingtogether": ((28.09, 53.39, 86.96, 100.34, 113.30, 133.12), (26.52, 49.78, 85.91, 99.23, 116.47, 122.73)),
}


@pytest.mark.parametrize(("protocol", "column", "windows"), [("p8", 0, 88), ("p256", 1, 2816)])
def test_h36m_zero_velocity_for_each_action(cli, h36m, protocol, column, windows):
    scores = cli("evaluate", "h36m", "--model", "zero-velocity", "--protocol", protocol, "--json")
    assert (scores["windows"], set(scores["per_action"])) == (windows, set(ZERO_VELOCITY))
    for action, rows in ZERO_VELOCITY.items():
        assert [scores["per_action"][action]["at_ms"][ms] for ms in HORIZONS] == pytest.approx(rows[column], abs=0.02)


def test_h36m_means(h36m, cache):
    every, drawn = evaluate(cache, "h36m"), evaluate(cache, "h36m", protocol="p256")
    assert [every["at_ms"][ms] for ms in HORIZONS] == pytest.approx(
        [25.01, 46.66, 80.11, 92.61, 111.24, 138.37], abs=0.02
    )
    running = [drawn["mean_up_to_ms"][ms] for ms in HORIZONS]
    assert running == pytest.approx([18.43, 29.35, 47.91, 55.68, 68.93, 94.40], abs=0.02)


def test_the_authors_simlpe_weights_give_their_errors(samples, h36m, cache):
    import torch

    from posecast.train.models.model import DataSpec
    from posecast.train.models.simlpe import SiMLPe
    from posecast.train.runtime.distributed import ProcessGroup
    from posecast.train.scoring.protocols import choose_windows
    from posecast.train.scoring.scorer import Scorer

    names = {"motion_fc_in": "entry", "motion_fc_out": "exit", "motion_transformer.transformer": "blocks"}
    names |= {"fc0.fc": "mix", "norm0.alpha": "norm.weight", "norm0.beta": "norm.bias"}
    theirs = torch.load(samples / "weights/simlpe_h36m_40000.pth", map_location="cpu", weights_only=True)
    windows = Windows(cache, "h36m", "test", observed=50, future=25)
    model = SiMLPe(DataSpec(skeleton=windows.skeleton, observed=50, future=25), SiMLPe.Options()).eval()
    model.load_state_dict({re.sub("|".join(names), lambda m: names[m[0]], k): v.squeeze() for k, v in theirs.items()})
    numbers = choose_windows(windows, "p256")
    scorer = Scorer(Manifest.open(cache, "h36m"), windows, numbers, ProcessGroup(torch.device("cpu")))
    scores = scorer.measure(lambda poses, image: model(poses[:, :50])).summary
    print([round(scores["at_ms"][ms], 2) for ms in HORIZONS])
    assert [scores["at_ms"][ms] for ms in HORIZONS] == pytest.approx(
        [9.68, 21.59, 45.44, 55.95, 74.03, 106.32], abs=0.05
    )


def test_live_forecasts_from_the_raw_clips_equal_those_from_their_shards(cli, samples, ntu, cache, filmed, tmp_path):
    import av
    import torch

    from posecast.forecast import Forecaster
    from posecast.train.network import load_network
    from posecast.train.run import Run

    skeletons = zipfile.ZipFile(samples / "ntu/nturgbd_skeletons_s001_to_s017.zip")
    for clip, (video, _) in filmed.items():
        text = skeletons.read(f"nturgb+d_skeletons/{clip}.skeleton")
        made.write(tmp_path / "raw", {f"{clip}.skeleton": text, video.name: video.read_bytes()})
    folder = tmp_path / "run"
    shape = ["--width", "32", "--blocks", "2", "--iaa", "p1", "--iaa-layers", "1", "--keep", "last"]
    cli("train", "ntu", "--out", folder, *shape, "--epochs", "10", "--learning-rate", "0.003")
    model, live, windows = (
        load_network(Run.open(folder)).predict,
        Forecaster.load(folder),
        Windows(cache, "ntu", with_features=True),
    )
    items = {(item["clip"], item["frame"]): item for item in windows.__getitems__(list(range(0, len(windows), 6)))}
    gaps = {"stream": [], "file": [], "projected": [], "black": []}
    for clip, (video, numbers) in filmed.items():
        if clip not in windows.clips:
            continue
        cli("predict", folder, tmp_path / f"raw/{clip}.skeleton", "--out", tmp_path)
        from_file = dict(zip(*map(np.load(tmp_path / f"{clip}.forecast.npz").get, ("frame", "future")), strict=True))
        stream, poses = live.stream(), numbers[..., :3] * 1000
        with av.open(video) as container:
            for t, frame in enumerate(container.decode(video=0)):
                image = frame.to_ndarray(format="rgb24") if (item := items.get((clip, t))) else None
                future = stream.push(poses[t], image, pixels=numbers[t, :, 3:])
                if item:
                    inputs = (torch.tensor(item[key])[None] for key in ("observed", "features"))
                    expected = model(*inputs)[0].detach().numpy() + poses[t, 0]
                    others = [live.predict(poses[t - 11 : t + 1], shown) for shown in (image, 0 * image)]
                    for how, found in zip(gaps, [future, from_file[t], *others], strict=True):
                        gaps[how].append(np.linalg.norm(found - expected, axis=-1).max())
    print({how: np.round([np.median(own), max(own)], 4).tolist() for how, own in gaps.items()})
    assert len(gaps["stream"]) == len(items) > 20
    assert max(gaps["stream"] + gaps["file"]) < 0.5 < np.median(gaps["black"])
