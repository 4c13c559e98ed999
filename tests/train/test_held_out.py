"""What a run has seen is never scored as held out, and what fine-tuning takes over."""

import json
import shutil

import made
import numpy as np
import pytest
import torch
from runs import SMALL, history, prepare_people, weights

from posecast.cache import PosecastError
from posecast.pipeline import prepare
from posecast.train import evaluate, train
from posecast.train.run import PRETRAINED

SEEN_IN_TEST = {"train": ["s1"], "val": ["s3"], "test": ["s2", "s4"]}


def takes(subject):
    return [f"s{subject}_take{take}" for take in range(5)]


@pytest.fixture(scope="module")
def source(people, tmp_path_factory):
    return train(people, "clips", tmp_path_factory.mktemp("source"), **SMALL, epochs=8, learning_rate=0.02)


def test_training_clips_that_move_to_the_test_split_are_left_out(source, people, tmp_path):
    scores = evaluate(prepare_people(tmp_path, splits=SEEN_IN_TEST), "clips", source)
    assert sorted(scores["left_out"]) == takes(2) and "5 of the test clips" in scores["notes"][0]
    assert scores["mpjpe"] == pytest.approx(evaluate(people, "clips", source)["mpjpe"])


def test_a_split_with_nothing_unseen_is_refused(source, tmp_path):
    cache = prepare_people(tmp_path, splits={"train": ["s4"], "val": ["s1"], "test": ["s3"]})
    with pytest.raises(PosecastError, match=r"none of the val clips .* learned from them"):
        evaluate(cache, "clips", source, split="val")
    with pytest.raises(PosecastError, match=r"none of the test clips .* chose its weights on them"):
        evaluate(cache, "clips", source)


def test_the_splits_that_a_run_has_seen_can_be_asked_for_by_name(source, people):
    counts = [evaluate(people, "clips", source, split=split)["windows"] for split in ("train", "val", ["val", "test"])]
    assert counts == [50, 25, 50]


def as_released(run, folder, **changes):
    """A copy that lacks the record, like a run of format 4."""
    shutil.copytree(run, folder)
    (folder / "provenance.json").unlink()
    stored = json.loads((folder / "run.json").read_text())
    settings = {k: v for k, v in (stored["settings"] | stored["options"]).items() if k not in ("init", "mirror")}
    old = {key: stored[key] for key in ("dataset", "skeleton", "fps", "preparation", "encoder", "image_size")}
    old |= {key: stored[key] for key in ("fingerprint", "description", "shards")}
    (folder / "run.json").write_text(json.dumps(old | {"format": 4, "settings": settings} | changes))
    return folder


def test_a_released_runs_clips_are_found_from_its_shards_or_its_subjects_or_it_is_refused(source, people, tmp_path):
    cache, unlisted = prepare_people(tmp_path, splits=SEEN_IN_TEST), {"description": {}}
    for name, changes in {"shards": unlisted, "subjects": {"shards": None}}.items():
        assert sorted(
            evaluate(cache, "clips", as_released(source, tmp_path / f"by-{name}", **changes))["left_out"]
        ) == takes(2)
    unknown = as_released(source, tmp_path / "unknown", shards=None, **unlisted)
    with pytest.raises(PosecastError, match="the clips that it learned from are unknown"):
        evaluate(cache, "clips", unknown)
    assert evaluate(cache, "clips", train(people, "clips", unknown))["left_out"]


def test_a_released_run_is_scored_after_recordings_were_added(source, tmp_path):
    prepare_people(tmp_path)
    more = {"train": ["s1", "s2", "s0"], "val": ["s3", "s5"], "test": ["s4", "s6"]}
    cache = prepare_people(tmp_path, splits=more, subjects=range(7))
    run = as_released(source, tmp_path / "old", shards=None, description={})
    assert evaluate(cache, "clips", run)["windows"] == 50
    tuned = train(cache, "clips", tmp_path / "tuned", init=run, steps=1, device="cpu")
    assert evaluate(cache, "clips", tuned)["windows"] == 50


def test_fine_tuning_starts_from_the_sources_weights_model_and_statistics(source, tmp_path):
    cache = prepare_people(tmp_path, splits={"train": ["s5"], "val": ["s6"], "test": ["s4"]}, subjects=(4, 5, 6))
    run = train(cache, "clips", tmp_path / "run", init=source, steps=1, learning_rate=0.0, dropout=0.1, device="cpu")
    torch.testing.assert_close(weights(run, "best"), weights(source, "best"))
    assert run.options == source.options | {"dropout": 0.1}
    assert (run.settings.init, run.init_weights) == (str(source), source.weights_id)


def test_what_the_source_saw_is_held_out_of_a_fine_tuned_runs_validation_and_tests(source, tmp_path):
    splits = {"train": ["s5"], "val": ["s1", "s6"], "test": ["s2", "s3", "s4"]}
    cache, gone = prepare_people(tmp_path, splits=splits, subjects=range(1, 7)), shutil.copytree(source, tmp_path / "a")
    run = train(cache, "clips", tmp_path / "run", init=gone, epochs=1, device="cpu")
    shutil.rmtree(gone)
    run = train(cache, "clips", run, init=gone, epochs=2, device="cpu")
    assert [row["val_windows"] for row in history(run)] == [25, 25]
    assert sorted(evaluate(cache, "clips", run)["left_out"]) == takes(2) + takes(3)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"width": 32}, "need --width 16, not 32"), ({"model": "tim"}, "not tim"), ({"observed": 3}, "need --observed 4")],
)
def test_fine_tuning_refuses_what_the_weights_do_not_fit(source, people, tmp_path, given, message):
    with pytest.raises(PosecastError, match=message):
        train(people, "clips", tmp_path / "run", init=source, **given)


@pytest.mark.parametrize(
    ("changed", "message"), [({"fps": 25}, "30 fps, not 25"), ({"joints": made.JOINTS[:-1]}, made.JOINTS[-1])]
)
def test_a_run_is_refused_on_other_data_by_naming_what_differs(source, tmp_path, changed, message):
    cache = prepare_people(tmp_path, **changed)
    with pytest.raises(PosecastError, match=message):
        evaluate(cache, "clips", source)
    with pytest.raises(PosecastError, match=message):
        train(cache, "clips", tmp_path / "run", init=source)


def test_another_up_axis_is_converted_for_scoring_and_fine_tuning(source, people, tmp_path):
    cache, expected = prepare_people(tmp_path, up="z"), evaluate(people, "clips", source)
    assert expected["mpjpe"] < 0.5 * expected["zero_velocity"]["mpjpe"]
    assert evaluate(cache, "clips", source)["at_ms"] == pytest.approx(expected["at_ms"], abs=0.01)
    run = train(cache, "clips", tmp_path / "run", init=source, steps=1, learning_rate=0.0, device="cpu")
    assert run.up == "z"
    for each in (cache, people):
        assert evaluate(each, "clips", run)["at_ms"] == pytest.approx(expected["at_ms"], abs=0.01)


def test_fine_tuning_never_ends_worse_in_validation_than_it_started(source, people, tmp_path):
    run = train(people, "clips", tmp_path / "run", init=source, epochs=2, learning_rate=1.0, device="cpu")
    assert run.weights_id == source.weights_id and "keeps the weights that it started from" in run.notes[0]


def test_no_run_is_trained_under_the_name_of_the_shipped_weights(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for out in ("pretrained", PRETRAINED):
        with pytest.raises(PosecastError, match="choose another --out"):
            train(people, "clips", out)


@pytest.mark.parametrize("repeated", ["posing", "eating"])
def test_a_published_protocol_keeps_only_the_clips_that_human36m_repeats_and_says_so(tmp_path, repeated):
    random, files = np.random.default_rng(0), {}
    for name in ("S1/walking_1", "S11/walking_1", *(f"S5/{a}_{take}" for a in ("walking", repeated) for take in "12")):
        files[f"{name}.txt"] = made.rows_text(random.normal(0, 0.01, (340, 99)).cumsum(axis=0), ",")
    files[f"S6/{repeated}_1.txt"] = files[f"S5/{repeated}_1.txt"]
    prepare(cache := tmp_path / "shards", "h36m", [made.write(tmp_path / "raw", files)], jobs=1)
    run = train(cache, "h36m", tmp_path / "run", steps=1, **SMALL)
    every, drawn = (evaluate(cache, "h36m", run, protocol=protocol) for protocol in ("all", "p8"))
    assert every["actions"] == ["walking"] and every["left_out"] == [f"S5_{repeated}_1"]
    if repeated == "posing":
        assert drawn["windows"] == 16 and not drawn["left_out"]
        assert drawn["notes"][0].startswith("Not held out: S5_posing_1")
    else:
        assert drawn["windows"] == 8 and drawn["left_out"] == every["left_out"]
