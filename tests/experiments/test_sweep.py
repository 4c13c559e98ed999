import json
import shutil
import statistics
from collections import namedtuple
from pathlib import Path

import made
import pytest
from made import write

from posecast import experiments
from posecast.experiments.sweeps import SweepError
from posecast.train import Run

TINY = ["--model", "traj-gcn", "--steps", "1", "--width", "8", "--blocks", "1"]
HERE = Path(__file__).parent


@pytest.fixture
def sweep(cli, describe, tmp_path):
    describe()

    def run(grid=b"seed = [0]", *flags, at_ms=500, status=0):
        write(tmp_path, {"grid.toml": b'[sweep]\ndataset = "clips"\nat_ms = [%d]\n[grid]\n%s' % (at_ms, grid)})
        return cli("sweep", tmp_path / "grid.toml", "--out", tmp_path / "runs", *TINY, *flags, status=status)

    return run


def test_parts_add_up_to_a_table_of_means_and_deviations(sweep, cli, tmp_path):
    grid = b"learning_rate = [0.1, 0.2]\nseed = [0, 1]"
    assert "2 of 4 runs are scored" in sweep(grid, "--part", "1/2")
    assert "run 2 of 2" in sweep(grid)
    result = sweep(grid, "--table", "--json")
    assert [(row["name"], row["seeds"]) for row in result["table"]] == [(f"learning_rate=0.{n}", 2) for n in (1, 2)]
    folders = [tmp_path / f"runs/learning_rate=0.2,seed={seed}" for seed in range(2)]
    errors = [cli("evaluate", "clips", "--run", folder, "--json")["at_ms"]["500"] for folder in folders]
    mean, deviation = statistics.mean(errors), statistics.stdev(errors)
    assert result["table"][1]["at_ms"]["500"] == pytest.approx({"mean": mean, "std": deviation})
    assert f"{mean:.2f} ± {deviation:.2f}" in (tmp_path / "runs/table.txt").read_text(encoding="utf-8")
    names = [run["name"] for run in sweep(grid, "--seed", "1", "--json")["runs"]]
    assert names == [f"learning_rate=0.{n},seed=1" for n in (1, 2)]
    assert "4 of 4 runs" in (tmp_path / "runs/table.txt").read_text(encoding="utf-8")
    assert "--table only shows" in sweep(grid, "--table", "--discard-weights", status=2)


@pytest.mark.parametrize("keeping", [[], ["--discard-weights"]], ids=["kept", "discarded"])
def test_a_smaller_budget_neither_reports_nor_relabels_a_longer_run(sweep, tmp_path, keeping):
    longer = sweep(b"seed = [0]", "--steps", "3", "--json", *keeping)["table"]
    assert "has trained for 3 steps" in sweep(status=2)
    assert "0 of 1 runs" in sweep(b"seed = [0]", "--table")
    assert Run.open(tmp_path / "runs/seed=0").settings.steps == 3
    assert sweep(b"seed = [0]", "--steps", "3", "--table", "--json")["table"] == longer


@pytest.mark.parametrize("schedule", ["cycle", "plateau"])
def test_a_larger_budget_gives_the_score_of_a_fresh_sweep(sweep, tmp_path, schedule):
    flags = [b"seed = [0]", "--schedule", schedule, "--json"]
    sweep(*flags)
    lengthened = sweep(*flags, "--steps", "4")["table"]
    assert lengthened == sweep(*flags, "--steps", "4", "--out", tmp_path / "fresh")["table"]
    assert (tmp_path / "runs/earlier/1/seed=0/run.json").exists() == (schedule == "cycle")
    assert "width was 8, and is now 12" in sweep(*flags[:-1], "--steps", "4", "--width", "12", status=2)


@pytest.mark.parametrize(
    ("change", "at_ms"),
    [
        ({"fps": 60}, 500),
        ({"fps": 60}, 250),  # a horizon that the stored score lacks
        ({"pairs": [["left_hand", "right_hand"]]}, 500),
        ({"splits": {"train": ["s3"], "val": ["s2"], "test": ["s1", "s4"]}}, 500),
    ],
)
def test_a_score_of_other_training_data_is_not_shown(sweep, describe, change, at_ms):
    sweep()
    describe(**change)
    assert "0 of 1 runs" in sweep(b"seed = [0]", "--table", at_ms=at_ms)
    assert "choose a new --out" in sweep(at_ms=at_ms, status=1)


def test_new_test_clips_are_scored_and_missing_ones_are_stated(sweep, cli, raw):
    first = sweep(b"seed = [0]", "--json")["table"][0]
    write(raw, {"s3_a.npz": made.npz_bytes(positions=made.walk(46, 40)), "s4_a.npz": b"damaged"})
    cli("prepare", "clips", "--skip-damaged")
    assert "0 of 1 runs" in sweep(b"seed = [0]", "--table")
    result = sweep(b"seed = [0]", "--json")
    assert result["table"][0]["zero_velocity"] > first["zero_velocity"]
    assert result["missing"]["damaged"] == 1
    assert "1 of 12 clips is missing" in sweep(b"seed = [0]", "--table")


def test_discarded_weights_are_trained_again_for_new_test_clips(sweep, cli, raw):
    first = sweep(b"seed = [0]", "--discard-weights", "--json")["table"][0]
    write(raw, {"s3_a.npz": made.npz_bytes(positions=made.walk(46, 40))})
    cli("prepare", "clips")
    assert sweep(b"seed = [0]", "--json")["table"][0]["zero_velocity"] > first["zero_velocity"]


def test_a_run_cut_short_is_kept_out_of_the_mean_and_goes_on(sweep):
    sweep(b"seed = [0]", "--steps", "3")
    result = sweep(b"seed = [0, 1]", "--steps", "3", "--minutes", "1e-9", "--discard-weights", "--json")
    assert [(row["seeds"], row["unfinished"]) for row in result["table"]] == [(1, 0), (1, 1)]
    assert "1 (1 unfinished)" in sweep(b"seed = [0, 1]", "--steps", "3", "--table")
    assert "unfinished" not in sweep(b"seed = [0, 1]", "--steps", "3")


def test_too_little_disk_is_refused_unless_weights_are_discarded(sweep, cli, tmp_path, monkeypatch):
    sweep()
    monkeypatch.setattr("shutil.disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    assert "--discard-weights" in sweep(b"seed = [0, 1]", status=1)
    sweep(b"seed = [0, 1]", "--discard-weights")
    assert not list(tmp_path.rglob("*.safetensors"))  # also those of the run that was done before
    assert "2 of 2 runs" in sweep(b"seed = [0, 1]")
    assert "discarded" in cli("evaluate", "clips", "--run", tmp_path / "runs/seed=0", status=1)


def test_a_diverged_run_does_not_hold_back_the_others(describe, cache, tmp_path):
    describe()
    settings = {"model": "traj-gcn", "width": 8, "blocks": 1, "steps": 3}
    with pytest.raises(SweepError, match=r"learning_rate=1e\+37") as failed:
        experiments.sweep(dataset="clips", grid={"learning_rate": [1e37, 1e-3]}, cache=cache, out=tmp_path, **settings)
    assert "1 of 2 runs are scored" in str(failed.value.summary)


def test_the_papers_recipe_prepares_its_way_and_shows_its_figure(cli, raw, tmp_path, encoder):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(videos=True)))
    words = ["sweep", "paper-ntu", "--out", tmp_path, "--model", "traj-gcn", "--seed", "0", "--steps", "1"]
    words += ["--part", "1/10", "--batch-size", "4"]
    assert "and the recipe needs 0" in cli(*words, status=2)
    (run,) = cli(*words, "--raw", raw, "--json")["runs"]
    assert (run["paper"], run["scores"]["with_features"]) == (105.46, True)


# The flags that the changelog gives for going on with a sweep of each version.
EARLIER_DEFAULTS = {
    "0.2.0": "",
    "0.3.0": "--muon 0 --learning-rate 5e-3 --epochs 20 --weight-decay 0.05",
    "0.4.0": "--muon 0 --learning-rate 5e-3 --epochs 40 --weight-decay 0.15",
}


@pytest.fixture
def released(cli, tmp_path):
    """Sweep again over what a released version left with --discard-weights."""

    def start(version, kind="discarded"):
        shutil.copytree(HERE.with_name("released") / version / "shards", tmp_path / "shards")
        shutil.copytree(HERE / "released" / f"{version}-{kind}", tmp_path / "runs")
        recipe = b'[sweep]\ndataset = "clips"\n[train]\nwidth = 4\nblocks = 1\nsteps = 3\n[grid]\nseed = [0]'
        words = ["sweep", write(tmp_path, {"grid.toml": recipe}) / "grid.toml", "--out", tmp_path / "runs"]
        return lambda *flags, status=0: cli(*words, *EARLIER_DEFAULTS[version].split(), *flags, status=status)

    return start


@pytest.mark.parametrize("version", EARLIER_DEFAULTS)
def test_scores_of_released_versions_stay(released, tmp_path, version):
    sweep = released(version)
    stored = json.loads((tmp_path / "runs/seed=0/result.json").read_text())["scores"]["mpjpe"]
    assert sweep("--json")["table"][0]["mpjpe"]["mean"] == stored
    assert f"The model is {'traj-gcn' if version == '0.2.0' else 'joint-mixer'}." in sweep("--table")
    assert "0 of 1 runs" in sweep("--steps", "4", "--table")


@pytest.mark.parametrize("field", ["run.json fingerprint", "result.json fingerprint", "result.json protocol"])
def test_a_released_score_of_other_windows_is_not_trusted(released, tmp_path, field):
    sweep, (file, key) = released("0.4.0"), field.split()
    path = tmp_path / "runs/seed=0" / file
    path.write_text(path.read_text().replace(f'"{key}": "', f'"{key}": "other'))
    assert "0 of 1 runs" in sweep("--table")


def test_a_released_score_that_was_relabelled_is_not_trusted(released):
    """Version 0.4.0 trained it for 6 steps, and then stored it as one of 3."""
    sweep = released("0.4.0", "relabelled")
    assert "0 of 1 runs" in sweep("--table")
    assert "has trained for 6 steps" in sweep(status=2)
