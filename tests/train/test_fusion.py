"""The radius, and an image that cannot hurt."""

import shutil

import made
import numpy as np
import pytest
import torch
from made import walk, write

from posecast.cache import PosecastError, Windows
from posecast.forecast import Forecaster
from posecast.train.progress import is_finished
from posecast.train.run import Run
from posecast.train.scoring.radius import COVERAGES, Radius

SMALL = ["--width", "16", "--blocks", "1", "--device", "cpu"]


def wandering(windows, fastest):
    """Bodies that move at their own speed, and then stray from the forecast by a tenth of that in each frame."""
    speeds = torch.rand(windows, 1, 1, 1) * fastest + 1
    path = speeds * torch.arange(9.0)[:, None, None] * torch.tensor([1.0, 0, 0]).expand(2, 3)
    return (
        path[:, :4],
        path[:, 4:],
        path[:, 4:] + torch.randn(windows, 5, 2, 3) * speeds * torch.arange(1, 6)[:, None, None] / 10,
    )


@pytest.mark.parametrize("coverage", COVERAGES)
def test_the_radius_covers_its_share_also_of_faster_people(coverage):
    torch.manual_seed(0)
    radius = Radius.fit(*wandering(2000, 50))
    observed, forecast, truth = wandering(4000, 100)
    covered = ((truth - forecast).norm(dim=-1) <= radius(observed, forecast, coverage)).float()
    assert covered.mean(dim=(0, 2)).tolist() == pytest.approx([coverage] * 5, abs=0.05)


def test_with_nothing_to_go_by_the_radius_is_the_errors_quantile():
    still, truth = torch.zeros(100, 1, 1, 3), torch.arange(100.0).view(100, 1, 1, 1) * torch.tensor([0.6, 0.8, 0])
    assert Radius.fit(still, still, truth)(still[:1], still[:1]).item() == pytest.approx(90, abs=0.02)


@pytest.fixture
def prepared(cli, raw, encoder):
    """People stand for 12 frames and then leave, to the left if the room is dark and else to the right."""
    files = {}
    for performer, take in ((p, take) for p in (1, 6, 3) for take in range(1, 9)):
        poses = walk(16, 30 * (-1) ** take)[np.maximum(np.arange(16) - 11, 0)]
        video = made.video_bytes(np.full((16, 54, 96, 3), 200 - 150 * (take % 2), np.uint8))
        name = f"S001C001P00{performer}R001A00{take}"
        files |= {f"{name}.skeleton": made.ntu_text(poses), f"{name}_rgb.avi": video}
    cli("prepare", "ntu", "--raw", write(raw, files), "--future", "4")


def test_one_run_forecasts_with_and_without_its_image(prepared, cli, raw, cache, tmp_path, encoder, monkeypatch):
    run = tmp_path / "run"
    assert "it helps" in cli(
        "train", "ntu", "--out", run, *SMALL, "--fuse-images", "--augment", "none", "--epochs", "60"
    )
    scores = cli("evaluate", "ntu", "--run", run, "--json")
    assert scores["mpjpe"] < 0.3 * scores["without_image"]["mpjpe"]
    assert scores["without_image"]["mpjpe"] == pytest.approx(scores["zero_velocity"]["mpjpe"], rel=0.02)
    assert "without image" in cli("evaluate", "ntu", "--run", run)

    model, item = Forecaster.load(run), Windows(cache, "ntu", "test", with_features=True)[0]
    seeing, blind = model.forecast(item["observed"], item["features"]), model.forecast(item["observed"])
    trained, observed = Run.open(run).load_model().requires_grad_(False), torch.tensor(item["observed"])[None]
    np.testing.assert_allclose(blind.future, trained(observed)[0], atol=0.01)
    np.testing.assert_allclose(seeing.future, trained(observed, torch.tensor(item["features"])[None])[0], atol=0.01)
    assert seeing.radius().shape == (4, 22)
    assert seeing.radius()[-1].mean() < 0.5 * blind.radius()[-1].mean()
    stream = model.stream()
    np.testing.assert_array_equal([stream.push(pose) for pose in item["observed"]][-1], blind.future)
    np.testing.assert_array_equal(stream.latest.radius(0.99), blind.radius(0.99))
    assert stream.push(None) is stream.latest is None

    file = raw / "S001C001P003R001A001.skeleton"
    monkeypatch.setattr("posecast.forecast.camera.run_encoder", lambda *_: encoder)
    for folder, expected in {"seeing": seeing, "blind": blind}.items():
        cli("predict", run, file, "--frame", "11", "--out", tmp_path / folder)
        np.testing.assert_allclose(
            np.load(next((tmp_path / folder).glob("*.npz")))["radius"][0], expected.radius(), rtol=0.05
        )
        file = shutil.copy(file, tmp_path / f"{folder}.skeleton")  # away from its video

    cli("prepare", "ntu", "--name", "bare", "--raw", raw, "--no-images")
    bare = cli("evaluate", "ntu", "--name", "bare", "--run", run, "--no-with-features", "--json")
    assert bare["mpjpe"] == pytest.approx(scores["without_image"]["mpjpe"])


SHUFFLED = ["--fuse-images", "--control", "shuffled-images"]


def test_with_an_image_that_does_not_help_a_run_is_the_plain_one(prepared, cli, cache, tmp_path):
    flags = [*SMALL, "--epochs", "6", "--keep-epochs", "2"]
    cli("train", "ntu", "--out", tmp_path / "plain", "--with-features", *flags)
    assert "will ignore images" in cli("train", "ntu", "--out", tmp_path / "fused", *flags, *SHUFFLED)
    runs = [tmp_path / "plain", tmp_path / "fused"]
    for more in (["--last-epochs"], []):
        plain, fused = (cli("evaluate", "ntu", "--run", run, *more, "--json") for run in runs)
        assert fused | {"run": None, "weights": None} == plain | {"run": None, "weights": None}
    assert fused["weights"] == ["without-image/best.safetensors"]
    assert fused["mpjpe"] != fused["zero_velocity"]["mpjpe"]
    item = Windows(cache, "ntu", "test", with_features=True)[0]
    plain, fused = (Forecaster.load(run).forecast(item["observed"], item["features"]) for run in runs)
    np.testing.assert_array_equal(fused.future, plain.future)
    np.testing.assert_array_equal(fused.radius(), plain.radius())


def test_a_fused_run_that_is_stopped_in_its_twin_is_usable_and_goes_on(prepared, cli, tmp_path):
    def train(name, *more):
        return cli("train", "ntu", "--out", tmp_path / name, *SMALL, *SHUFFLED, "--epochs", "3", *more)

    def scores(name):
        return cli("evaluate", "ntu", "--run", tmp_path / name, "--json") | {"run": None}

    train("pieces", "--minutes", "1e-9")
    assert not is_finished(tmp_path / "pieces")
    assert scores("pieces")["radius"]
    assert train("pieces").count("resuming at step 1,") == 2
    train("whole")
    assert scores("pieces") == scores("whole")
    assert "first without" not in train("whole")

    shutil.rmtree(tmp_path / "pieces/without-image")
    assert "has gone" in cli("evaluate", "ntu", "--run", tmp_path / "pieces", status=1)
    train("pieces")
    assert scores("pieces") == scores("whole")

    for path in (tmp_path / "pieces").glob("*.safetensors"):  # as if killed before its own first step
        path.unlink()
    assert scores("pieces")["mpjpe"] == scores("whole")["mpjpe"]
    assert "Not trained to the end" in str(cli("report", tmp_path / "pieces", "--out", tmp_path / "report", "--json"))


@pytest.mark.parametrize(
    ("seeing", "blind", "plain", "helps"),
    [(1, 2, 2, True), (2, 3, 1, False), (1, 1, 2, False)],
    ids=["better than both", "only its blind forecast is worse", "better than its twin by luck"],
)
def test_the_image_must_beat_both_the_twin_and_its_own_absence(
    prepared, cli, tmp_path, monkeypatch, seeing, blind, plain, helps
):
    def forecasts(scorer, model, batches):
        for poses, images in batches.in_order(64):
            off = plain if not model.fusion else blind if images is None else seeing
            yield poses[:, :12], poses[:, 12:] + off, poses[:, 12:]

    monkeypatch.setattr("posecast.train.scoring.scores.Scorer.forecasts", forecasts)
    cli("train", "ntu", "--out", tmp_path, *SMALL, "--fuse-images", "--steps", "1")
    assert Run.open(tmp_path).uses_images == helps


def test_a_radius_belongs_to_its_weights_and_train_makes_a_missing_one(cli, raw, cache, tmp_path):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(frames=81)))
    assert "gets no radius" in cli("train", "ntu", "--out", tmp_path / "few", *SMALL, "--steps", "1")
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(made.MORE_VAL)))
    run, poses = tmp_path / "run", walk(12) * 1000
    cli("train", "ntu", "--out", run, *SMALL, "--epochs", "1", "--keep", "last")
    earlier = (run / "radius.safetensors").read_bytes()
    cli("train", "ntu", "--out", run, "--epochs", "2")
    (run / "radius.safetensors").write_bytes(earlier)
    assert cli("evaluate", "ntu", "--run", run, "--json")["radius"] is None
    with pytest.raises(PosecastError, match="has no radius"):
        Forecaster.load(run).forecast(poses).radius()

    assert "nothing to do" in cli("train", "ntu", "--out", run)
    scored, model = cli("evaluate", "ntu", "--run", run, "--json")["radius"], Forecaster.load(run)
    items = Windows(cache, "ntu", "test").__getitems__(list(range(40)))
    forecast = model.forecast([item["observed"] for item in items])
    missed = np.linalg.norm(forecast.future - [item["future"] for item in items], axis=-1)
    assert (missed <= forecast.radius()).mean() == pytest.approx(scored["covered"], abs=0.01)
    assert forecast.radius().mean() == pytest.approx(scored["mean_mm"], rel=1e-3)
    with pytest.raises(PosecastError, match=r"one of 0\.5"):
        forecast.radius(0.7)
    (row,) = cli("report", run, "--out", tmp_path / "report", "--json")["radius"]
    assert row["joints within the 90% radius (%)"]["mean"] == pytest.approx(100 * scored["covered"])
