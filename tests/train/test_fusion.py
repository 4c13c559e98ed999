"""--fuse-images: an image that cannot hurt."""

import shutil
import signal

import made
import numpy as np
import pytest
from runs import SMALL

from posecast.cache import PosecastError, Windows
from posecast.forecast import Forecaster
from posecast.train import Run, evaluate, train
from posecast.train.runtime.state import TrainingState
from posecast.train.scoring.scorer import Scorer

FUSED = SMALL | {"batch_size": 16, "fuse_images": True}
SHUFFLED = FUSED | {"control": "shuffled-images"}


@pytest.fixture(scope="module")
def files():
    """People stand for 12 frames and then leave, to the left if the room is dark and else to the right."""
    videos = [made.video_bytes(np.full((16, 54, 96, 3), grey, np.uint8)) for grey in (200, 50)]
    files = {}
    for performer, take in ((performer, take) for performer in (1, 6, 3) for take in range(1, 9)):
        poses = made.walk(16, 30 * (-1) ** take, x=(9 * performer + take) / 200)[np.maximum(np.arange(16) - 11, 0)]
        name = f"S001C001P00{performer}R001A00{take}"
        files |= {f"{name}.skeleton": made.ntu_text(poses), f"{name}_rgb.avi": videos[take % 2]}
    return files


@pytest.fixture(scope="module")
def rooms(prepare_ntu, files):
    return prepare_ntu(files, future=4)


@pytest.fixture(scope="module")
def helped(rooms, tmp_path_factory):
    return train(rooms, "ntu", tmp_path_factory.mktemp("helped"), **FUSED, augment="none", epochs=60)


def scores_of(cache, run, **more):
    return evaluate(cache, "ntu", run, **more) | {"run": None}


def test_one_run_forecasts_with_and_without_its_image(helped, rooms, prepare_ntu, files, cli):
    scores = scores_of(rooms, helped)
    assert scores["mpjpe"] < 0.3 * scores["without_image"]["mpjpe"]
    assert scores["without_image"]["mpjpe"] == pytest.approx(scores["zero_velocity"]["mpjpe"], rel=0.05)
    assert "without image" in cli("evaluate", "ntu", "--cache", rooms, "--run", helped)
    bare = scores_of(prepare_ntu(files, future=4, images=False), helped, with_features=False)
    assert bare["mpjpe"] == pytest.approx(scores["without_image"]["mpjpe"])

    model, items = Forecaster.load(helped), Windows(rooms, "ntu", "test", with_features=True).batch(range(8))
    seeing, without = model.forecast(items["observed"], items["features"]), model.forecast(items["observed"])
    for forecast, expected in ((seeing, scores), (without, scores["without_image"])):
        assert np.linalg.norm(forecast.future - items["future"], axis=-1).mean() == pytest.approx(
            expected["mpjpe"], abs=0.01
        )
    assert seeing.radius()[:, -1].mean() < 0.5 * without.radius()[:, -1].mean()


@pytest.mark.parametrize("gone", ["checkpoint.safetensors", "radius.safetensors", "without-image/best.safetensors"])
def test_the_choice_survives_the_loss_of_other_files(helped, rooms, tmp_path, gone):
    run = shutil.copytree(helped, tmp_path / "run")
    (run / gone).unlink()
    assert scores_of(rooms, run)["mpjpe"] == scores_of(rooms, helped)["mpjpe"]


def test_the_choice_survives_a_signal_while_the_run_is_lengthened(helped, rooms, tmp_path, monkeypatch):
    run, step = shutil.copytree(helped, tmp_path / "run"), TrainingState.step

    def signalled(state, *arguments):
        if state.run.image_size:
            signal.raise_signal(signal.SIGTERM)
        step(state, *arguments)

    monkeypatch.setattr(TrainingState, "step", signalled)
    with pytest.raises(KeyboardInterrupt):
        train(rooms, "ntu", run, epochs=62)
    assert scores_of(rooms, run)["mpjpe"] == scores_of(rooms, helped)["mpjpe"]


def test_with_an_image_that_does_not_help_a_run_is_the_plain_one(rooms, tmp_path):
    length = {"epochs": 6, "keep_epochs": 2}
    plain = train(rooms, "ntu", tmp_path / "plain", **FUSED | {"fuse_images": None}, with_features=True, **length)
    fused = train(rooms, "ntu", tmp_path / "fused", **SHUFFLED, **length)
    for more in ({"last_epochs": True}, {}):
        ours, theirs = (scores_of(rooms, run, **more) for run in (fused, plain))
        assert ours | {"weights": None} == theirs | {"weights": None}
    assert ours["weights"] == ["without-image/best.safetensors"] and ours["radius"]
    assert ours["mpjpe"] != ours["zero_velocity"]["mpjpe"]


def test_a_run_that_is_stopped_in_its_plain_run_is_usable_and_goes_on(rooms, tmp_path):
    whole = scores_of(rooms, train(rooms, "ntu", tmp_path / "whole", **SHUFFLED, epochs=3))
    run = train(rooms, "ntu", tmp_path / "pieces", **SHUFFLED, epochs=3, minutes=1e-9)
    assert not run.is_finished and scores_of(rooms, run)["radius"]
    assert scores_of(rooms, train(rooms, "ntu", run)) == whole and Run.open(run).is_finished
    shutil.rmtree(run / "without-image")
    with pytest.raises(PosecastError, match="has gone"):
        scores_of(rooms, run)
    assert scores_of(rooms, train(rooms, "ntu", run)) == whole


@pytest.mark.parametrize(
    ("seeing", "withheld", "plain", "helps"),
    [(1, 2, 2, True), (2, 3, 1, False), (1, 1, 2, False)],
    ids=["better than both", "only its own forecast without it is worse", "better than the plain run by luck"],
)
def test_the_image_must_beat_both_the_plain_run_and_its_own_absence(
    rooms, tmp_path, monkeypatch, seeing, withheld, plain, helps
):
    def forecaster(scorer, run, weights=None):
        return lambda poses, image: (
            poses[:, 12:] + (plain if not run.uses_images else withheld if image is None else seeing)
        )

    monkeypatch.setattr(Scorer, "_forecaster", forecaster)
    assert train(rooms, "ntu", tmp_path, **FUSED, steps=1).uses_images == helps
