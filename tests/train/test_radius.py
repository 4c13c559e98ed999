"""The radius within which a joint stays of its forecast."""

import tracemalloc

import made
import numpy as np
import pytest
from runs import SMALL

from posecast.cache import PosecastError, Windows
from posecast.forecast import Forecaster
from posecast.train import evaluate, train
from posecast.train.scoring.radius import COVERAGES, Radius


def wandering(windows, fastest):
    """Bodies that move at their own speed, and then stray from the forecast by a tenth of that in each frame."""
    random = np.random.default_rng(windows)
    speeds = random.random((windows, 1, 1, 1)) * fastest + 1
    path = speeds * np.arange(9.0)[:, None, None] * np.array([[1.0, 0, 0]] * 2)
    strays = random.normal(size=(windows, 5, 2, 3)) * speeds * np.arange(1, 6)[:, None, None] / 10
    return path[:, :4], path[:, 4:], path[:, 4:] + strays


@pytest.mark.parametrize("coverage", COVERAGES)
def test_it_covers_its_share_also_of_faster_people(coverage):
    radius = Radius.fit([wandering(1000, 50), wandering(1001, 50)])
    observed, forecast, truth = wandering(4000, 100)
    covered = np.linalg.norm(truth - forecast, axis=-1) <= radius(observed, forecast, coverage)
    assert covered.mean(axis=(0, 2)) == pytest.approx([coverage] * 5, abs=0.05)
    np.testing.assert_allclose(radius(observed[7] + 900, forecast[7] + 900), radius(observed, forecast)[7])


def test_with_nothing_to_go_by_it_is_the_errors_quantile():
    still, truth = np.zeros((100, 1, 1, 3)), np.arange(100.0).reshape(100, 1, 1, 1) * [0.6, 0.8, 0]
    assert Radius.fit([(still, still, truth)])(still[:1], still[:1]).item() == pytest.approx(90, abs=0.02)


def test_a_forecaster_has_the_radius_that_was_scored(people, tmp_path):
    run = train(people, "clips", tmp_path / "run", **SMALL, epochs=1)
    scored, items = evaluate(people, "clips", run)["radius"], Windows(people, "clips", "test").batch(range(25))
    forecast = Forecaster.load(run).forecast(items["observed"] + 100)
    missed = np.linalg.norm(forecast.future - 100 - items["future"], axis=-1)
    assert (missed <= forecast.radius()).mean() == pytest.approx(scored["covered"], abs=0.03)
    assert forecast.radius().mean() == pytest.approx(scored["mean_mm"], rel=1e-3)
    with pytest.raises(PosecastError, match=r"one of 0\.5"):
        forecast.radius(0.7)


def test_too_few_validation_clips_give_none(cli, ntu, tmp_path):
    assert "gets no radius" in cli("train", "ntu", "--cache", ntu, "--out", tmp_path, "--width", "8", "--steps", "1")


def test_long_forecasts_are_fitted_in_bounded_memory(prepare_ntu, tmp_path, monkeypatch):
    clips = {made.TRAIN: made.walk(130, 0.5), made.VAL: made.walk(2400, 0.4)}  # that one counts as several stretches
    cache = prepare_ntu({f"{name}.skeleton": made.ntu_text(poses) for name, poses in clips.items()})
    run = train(cache, "ntu", tmp_path / "run", **SMALL, future=100, steps=1)
    (run / "radius.safetensors").unlink()
    monkeypatch.setattr("posecast.train.scoring.calibration.MAX_ERRORS", 1 << 18)
    tracemalloc.start()
    train(cache, "ntu", run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.radius().levels.shape == (5, 100, 22)
    assert peak < 2048 * 100 * 22 * 4  # one number for each error of as many windows as short forecasts use
