import statistics
from collections import namedtuple

import made
import pytest
from made import write

from posecast.cache.manifest import Manifest
from posecast.cli.commands.sweep import read_sweep

TINY = ["--steps", "1", "--width", "8", "--blocks", "1"]


@pytest.fixture
def sweep(cli, raw, tmp_path, encoder):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(videos=True)))

    def run(grid, *flags, status=0):
        write(tmp_path, {"grid.toml": b'[sweep]\ndataset = "ntu"\nat_ms = [500]\n[grid]\n' + grid})
        return cli("sweep", tmp_path / "grid.toml", "--out", tmp_path / "runs", *TINY, *flags, status=status)

    return run


def test_plain_and_gated_are_compared_on_the_same_windows(sweep):
    runs = sweep(b'iaa = ["none", "p1"]\niaa_layers = [1, 2]', "--json")["runs"]
    assert [run["name"] for run in runs] == ["plain", "iaa=p1,iaa_layers=1", "iaa=p1,iaa_layers=2"]
    assert len({run["scores"]["fingerprint"] for run in runs}) == 1


def test_parts_add_up_to_a_table_of_means_and_deviations(sweep, cli, tmp_path):
    grid = b"learning_rate = [0.1, 0.2]\nseed = [0, 1, 2]"
    assert "3 of 6 runs are scored" in sweep(grid, "--part", "1/2")
    assert sweep(grid).count("finished: 1 steps") == 3
    result = sweep(grid, "--table", "--json")
    assert [(row["name"], row["seeds"]) for row in result["table"]] == [(f"learning_rate=0.{n}", 3) for n in (1, 2)]
    folders = [tmp_path / f"runs/learning_rate=0.2,seed={seed}" for seed in range(3)]
    errors = [cli("evaluate", "ntu", "--run", folder, "--json")["at_ms"]["500"] for folder in folders]
    mean, deviation = statistics.mean(errors), statistics.stdev(errors)
    assert result["table"][1]["at_ms"]["500"] == pytest.approx({"mean": mean, "std": deviation})
    assert f"{mean:.2f} ± {deviation:.2f}" in (tmp_path / "runs/table.txt").read_text()
    assert [run["name"] for run in sweep(grid, "--seed", "1", "--json")["runs"]] == [
        f"learning_rate=0.{n},seed=1" for n in (1, 2)
    ]
    assert "6 of 6 runs" in (tmp_path / "runs/table.txt").read_text()


def test_scores_of_other_shards_or_lengths_are_not_shown(sweep, cli, raw):
    first = sweep(b"seed = [0]", "--json")["table"][0]
    assert "0 of 1 runs" in sweep(b"seed = [0]", "--steps", "2", "--table")
    cli("prepare", "ntu", "--raw", write(raw, {"S001C001P007R001A001.skeleton": made.ntu_text(made.walk(50, 30))}))
    assert "0 of 1 runs" in sweep(b"seed = [0]", "--table")
    assert sweep(b"seed = [0]", "--json")["table"][0]["zero_velocity"] > first["zero_velocity"]


def test_a_run_cut_short_is_marked_and_goes_on(sweep):
    assert "1 (1 unfinished)" in sweep(b"seed = [0]", "--steps", "3", "--minutes", "1e-9", "--discard-weights")
    assert "unfinished" not in sweep(b"seed = [0]", "--steps", "3")


def test_too_little_disk_is_refused_unless_weights_are_discarded(sweep, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    assert "--discard-weights" in sweep(b"seed = [0]", status=1)
    sweep(b"seed = [0]", "--discard-weights", "--fuse-images")  # which has a twin's weights too
    assert not list(tmp_path.rglob("*.safetensors"))
    assert "1 of 1 runs" in sweep(b"seed = [0]", "--fuse-images")
    assert "were discarded" in cli("evaluate", "ntu", "--run", tmp_path / "runs/seed=0", status=1)


@pytest.mark.parametrize(
    ("recipe", "variants", "runs"), [("paper-ntu", 20, 100), ("paper-pku", 20, 100), ("controls", 4, 12)]
)
def test_built_in_recipes(sweep, cache, recipe, variants, runs):
    plan, out = read_sweep(recipe, "ntu", None)
    points = plan.points(Manifest.open(cache, "ntu"), out, {})
    assert (len({point.variant for point in points}), len({point.settings for point in points})) == (variants, runs)
    assert all(point.settings.with_features for point in points)


def test_the_papers_recipe_prepares_its_way_and_shows_its_figure(sweep, cli, raw, tmp_path):
    words = ["sweep", "paper-ntu", "--out", tmp_path, "--model", "traj-gcn", "--seed", "0", "--steps", "1"]
    words += ["--part", "1/10", "--batch-size", "4"]
    assert "--max-step-mm 500.0, and the recipe 0" in (said := cli(*words))
    assert "105.46" in said
    assert "the recipe 0" not in cli(*words, "--raw", raw)


def test_a_diverged_run_does_not_hold_back_the_others(sweep):
    said = sweep(b"learning_rate = [1e37, 0.001]", "--steps", "3", status=1)
    assert "1 of 2 runs are scored" in said and "1 runs failed" in said


def test_a_trial_with_a_tiny_budget_does_not_pass_for_the_whole(sweep, cli, tmp_path):
    sweep(b"seed = [0]")
    words = ["sweep", tmp_path / "grid.toml", "--out", tmp_path / "runs", "--epochs", "2"]
    assert "started with --width 8" in cli(*words, status=2)
    assert cli(*words, *TINY[2:], "--json")["runs"][0]["epochs"] == 2


def test_the_fusion_has_one_control_and_a_started_run_keeps_its_model(sweep, cache, tmp_path):
    plan, _ = read_sweep("fusion-demo", None, None)
    names = [point.variant for point in plan.points(Manifest.open(cache, "ntu"), tmp_path, {"seed": 0})]
    assert names == ["fuse_images=False", "fuse_images=True", "fuse_images=True,control=shuffled-images"]
    sweep(b"seed = [0]", "--model", "traj-gcn")
    assert sweep(b"seed = [0]", "--table", "--json")["runs"][0]["scores"]["model"] == "traj-gcn"
