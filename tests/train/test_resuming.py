"""Going on with a run, and what its folder records."""

import shutil
import signal

import made
import pytest
import torch
from runs import SMALL, history, weights

from posecast.cache import PosecastError
from posecast.train import Run, evaluate, train
from posecast.train.runtime.state import TrainingState


@pytest.mark.parametrize(
    "model",
    [
        {"iaa": "p2", "iaa_layers": 1, "augment": "tempo", "average": 0.5},
        {"model": "simlpe", "width": None},
        {"fuse_images": True, "schedule": "decay"},
    ],
    ids=["gated", "simlpe", "fused"],
)
def test_a_run_stopped_within_an_epoch_ends_with_the_same_weights(fit, model):
    whole = fit("whole", **model, epochs=3)
    for steps in (3, 7, 0):
        pieces = fit("pieces", **model, epochs=3, steps=steps)
    for name in ("checkpoint", "best"):
        torch.testing.assert_close(weights(pieces, name), weights(whole, name), rtol=0, atol=0)
    assert pieces.config == whole.config and not pieces.notes
    assert fit("other", **model, epochs=3, seed=1).weights_id != whole.weights_id


def test_other_settings_or_data_are_refused(cli, raw, tmp_path):
    def train(*flags, status=0):
        return cli("train", "ntu", "--out", tmp_path / "run", *flags, status=status)

    cli("prepare", "ntu", "--raw", made.write(raw, made.ntu_files()))
    train("--width", "8", "--batch-size", "8", "--epochs", "1")
    assert "--batch-size 8, not 4" in train("--batch-size", "4", status=2)
    assert "--width 8, not 16" in train("--option", "width=16", status=2)
    assert "--model joint-mixer, not tim" in train("--model", "tim", status=2)
    cli("prepare", "ntu", "--raw", made.write(raw, {"S001C001P007R001A001.skeleton": made.ntu_text(made.walk(50, 7))}))
    assert "resuming" in train("--epochs", "2")  # only the test split has changed
    cli("prepare", "ntu", "--raw", made.write(raw, {f"{made.TRAIN}.skeleton": made.ntu_text(made.walk(60, 9))}))
    assert "other windows" in train("--epochs", "3", status=1)


@pytest.mark.parametrize("shorter", [{"steps": 5}, {"epochs": 1}])
def test_a_run_never_claims_a_shorter_length_than_it_had(fit, shorter):
    before = (fit(steps=7) / "run.json").read_bytes()
    with pytest.raises(PosecastError, match="already trained for 7 steps"):
        fit(**shorter)
    assert (fit() / "run.json").read_bytes() == before


def test_a_cycle_of_another_length_is_recorded_and_stated(fit, ntu):
    fit(epochs=1)
    run = fit(epochs=2)
    assert run.length_changes == [(5, 1, None)]
    assert "learning rates of --epochs 1 until step 5" in evaluate(ntu, "ntu", run)["notes"][0]


def test_weights_without_their_settings_are_not_trained_on(fit):
    (fit(epochs=1) / "run.json").unlink()
    with pytest.raises(PosecastError, match=r"no run\.json, so its settings are unknown"):
        fit(epochs=1, seed=5)


@pytest.mark.parametrize("length", [{"epochs": 2, "keep": "last"}, {"steps": 9}, {"steps": 2}])
def test_a_run_without_its_checkpoint_forecasts_the_same_with_the_same_radius(people, tmp_path, length):
    run = train(people, "clips", tmp_path / "run", **SMALL, **length)
    scores = evaluate(people, "clips", run)
    (run / "checkpoint.safetensors").unlink()
    assert evaluate(people, "clips", run) == scores and scores["radius"] and Run.open(run).is_finished
    (run / "radius.safetensors").unlink()
    assert evaluate(people, "clips", run) == scores | {"radius": None}
    assert evaluate(people, "clips", train(people, "clips", run)) == scores
    with pytest.raises(PosecastError, match="has gone, so this run cannot go on"):
        train(people, "clips", run, epochs=50, steps=50)


def test_other_weights_never_stand_in_for_those_that_have_gone(fit, ntu):
    run = fit(epochs=2)
    before = run.weights_id
    (run / "best.safetensors").unlink()
    with pytest.raises(PosecastError, match=r"best\.safetensors has gone"):
        evaluate(ntu, "ntu", run)
    assert fit().weights_id == before  # from the checkpoint's copy


def test_a_radius_belongs_to_its_weights(people, tmp_path):
    run = train(people, "clips", tmp_path / "run", **SMALL, epochs=1)
    other = train(people, "clips", tmp_path / "other", **SMALL, epochs=1, seed=1)  # at the same step
    shutil.copy(other / "radius.safetensors", run)
    assert other.radius() and not run.radius()


def test_a_run_whose_weights_were_discarded_still_tells_its_progress(fit):
    run = fit(epochs=2)
    before = run.progress()
    run.discard_weights()
    assert (run.progress().history, run.progress().epoch) == (before.history, 2)
    assert run.is_finished and not run.has_weights


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_signal_during_validation_costs_no_epoch(fit, monkeypatch, name):
    whole, evaluated = fit("whole", epochs=2), TrainingState.evaluated
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingState, "evaluated", lambda s: signal.raise_signal(getattr(signal, name)) or evaluated(s))
        fit("pieces", epochs=2)
    assert Run.open(whole.folder.with_name("pieces")).progress().step == 5
    assert history(fit("pieces")) == history(whole)


def test_training_needs_no_sigusr1(fit, monkeypatch):
    monkeypatch.delattr(signal, "SIGUSR1")
    assert fit(steps=1).is_finished


@pytest.mark.parametrize("file", ["checkpoint.safetensors", "best.safetensors"])
def test_a_run_that_ends_within_its_first_save_goes_on(fit, monkeypatch, file):
    write = TrainingState._write

    def fail(state, name, **parts):
        if name == file:
            raise PosecastError("the disk is full")
        write(state, name, **parts)

    with monkeypatch.context() as patch, pytest.raises(PosecastError, match="full"):
        patch.setattr(TrainingState, "_write", fail)
        fit(epochs=1)
    assert fit(epochs=1).weights_id == fit("whole", epochs=1).weights_id


def test_a_limit_that_is_never_reached_is_no_change_of_length(fit):
    fit(epochs=1)
    assert not fit(steps=500).notes
