"""Each measure against a case that is worked out by hand."""

import made
import numpy as np
import pytest
from runs import history

from posecast.pipeline import prepare
from posecast.train import evaluate, train

WRIST = made.JOINTS.index("left_wrist")


@pytest.fixture(scope="module")
def by_hand(prepare_ntu):
    """The test split has 3 windows at 10 mm a frame, and 1 at 30. In val's one, a wrist also rises by 4 mm."""
    rising = made.walk(42, 3)
    rising[:, WRIST, 1] += 0.004 * np.arange(42)
    clips = {made.TEST: made.walk(44, 10), made.TEST.replace("A001", "A002"): made.walk(42, 30), made.VAL: rising}
    return prepare_ntu({f"{name}.skeleton": made.ntu_text(poses) for name, poses in clips.items()})


def test_zero_velocity(by_hand):
    scores = evaluate(by_hand, "ntu")
    assert scores["windows"] == 4
    assert scores["mpjpe"] == pytest.approx(15 * 15.5)
    assert list(scores["at_ms"])[:3] == ["33", "67", "100"]
    assert scores["at_ms"]["1000"] == pytest.approx(450)
    assert scores["mean_up_to_ms"]["100"] == pytest.approx(30, abs=1e-3)
    assert scores["per_action"]["eat meal/snack"]["mpjpe"] == pytest.approx(30 * 15.5)


def test_root_trajectory_root_relative_pose_and_each_joint(by_hand):
    scores = evaluate(by_hand, "ntu", model="zero-velocity", split="val")
    assert (scores["root"]["mpjpe"], scores["root"]["at_ms"]["1000"]) == pytest.approx((3 * 15.5, 90), abs=0.01)
    assert (scores["pose"]["mpjpe"], scores["pose"]["at_ms"]["1000"]) == pytest.approx(
        (4 * 15.5 / 22, 120 / 22), abs=0.01
    )
    by_joint = dict.fromkeys(scores["per_joint"], 3 * 15.5) | {"left_wrist": 5 * 15.5}  # 3 along and 4 up
    assert scores["per_joint"] == pytest.approx(by_joint, abs=0.01) and len(by_joint) == 22


def test_constant_velocity_moves_the_last_pose_with_its_root(by_hand):
    scores = evaluate(by_hand, "ntu", model="constant-velocity", split="val")
    assert scores["per_joint"] == pytest.approx(dict.fromkeys(scores["per_joint"], 0) | {"left_wrist": 62}, abs=0.01)
    assert scores["mpjpe"] == evaluate(by_hand, "ntu", split="val")["constant_velocity"]["mpjpe"]
    still = evaluate(by_hand, "ntu", model="constant-velocity", observed=1)
    assert still["mpjpe"] == still["zero_velocity"]["mpjpe"]


def test_several_splits_are_scored_together(by_hand, cli):
    flags = ["--model", "zero-velocity", "--split", "val", "--split", "test", "--json"]
    scores = cli("evaluate", "ntu", "--cache", by_hand, *flags)
    assert (scores["split"], scores["windows"]) == ("val+test", 5)
    assert scores["root"]["mpjpe"] == pytest.approx((3 * 10 + 30 + 3) / 5 * 15.5, abs=0.01)


def test_a_shorter_horizon_cuts_a_runs_forecast(fit, ntu):
    run = fit(steps=1, learning_rate=0.0)  # an untrained mixer is zero velocity, and the test clip moves by 13 mm
    scores = evaluate(ntu, "ntu", run, future=3)
    assert scores["at_ms"] == pytest.approx({"33": 13, "67": 26, "100": 39}, abs=0.01)
    assert scores["windows"] == 60 - 14
    with pytest.raises(ValueError, match="forecasts 30 frames, so --future cannot be 31"):
        evaluate(ntu, "ntu", run, future=31)


def test_a_model_that_rolls_out_is_scored_on_any_horizon(fit, ntu):
    run = fit(model="simlpe", width=None, future=10, steps=1)
    assert [evaluate(ntu, "ntu", run, future=future)["future"] for future in (None, 40)] == [30, 40]


def test_the_last_epochs_scores_are_averaged(fit, ntu):
    run = fit(epochs=3, keep_epochs=2)
    scores = evaluate(ntu, "ntu", run, split="val", last_epochs=True)
    assert scores["weights"] == ["epoch-00002.safetensors", "epoch-00003.safetensors"]
    assert scores["mpjpe"] == pytest.approx(np.mean([row["val_mpjpe"] for row in history(run)[1:]]))
    with pytest.raises(ValueError, match="--last-epochs needs a run"):
        evaluate(ntu, "ntu", last_epochs=True)


def test_the_headline_comes_first_and_the_long_tables_on_request(by_hand, cli):
    words = ["evaluate", "ntu", "--cache", by_hand, "--model", "zero-velocity"]
    short, long = cli(*words).splitlines(), cli(*words, "--tables")
    assert len(short) < 10 and "232.50" in "".join(short[:3])
    assert all(word in long for word in ("eat meal/snack", "left_wrist", "967 ms"))


def test_validation_and_evaluate_agree_on_h36m(raw, cache, tmp_path):
    prepare(cache, "h36m", [made.write(raw, made.h36m_files())], jobs=1)
    run = train(cache, "h36m", tmp_path / "run", observed=10, width=8, blocks=1, steps=1, device="cpu")
    scores = evaluate(cache, "h36m", run, split="val")
    assert history(run)[-1]["val_mpjpe"] == pytest.approx(scores["mpjpe"])
    assert scores["joints"] == 32 and scores["root"] is None
