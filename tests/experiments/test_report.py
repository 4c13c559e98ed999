import csv
import html.parser
import io
import statistics

import made
import numpy as np
import pytest
from made import write
from manual import blocks
from PIL import Image

from posecast.core.errors import SettingsError
from posecast.experiments import plot_window, report, sweep
from posecast.experiments.reporting.style import PaperFigure
from posecast.train import Run

SMALL = ["--model", "traj-gcn", "--width", "8", "--blocks", "1", "--steps", "2"]
ACTIONS = ["<script>alert(1)", "=1+1", "$x_1^$ 100% &"]


@pytest.fixture
def train(cli, describe, tmp_path):
    describe(ACTIONS)

    def run(name, *flags):
        cli("train", "clips", "--out", tmp_path / "runs" / name, *SMALL, *flags)
        return tmp_path / "runs" / name

    return run


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering takes most of a report's time."""
    monkeypatch.setattr(PaperFigure, "render", lambda figure, kind: b"")
    monkeypatch.setattr("posecast.experiments.reporting.page.animate", lambda *poses, **about: b"")


def read_page(path):
    """Its tags with their attributes, and its pieces of text."""
    parser, tags, texts = html.parser.HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed(path.read_text(encoding="utf-8"))
    return tags, texts


def read_csv(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def test_seeds_are_pooled_and_names_stay_text(train, cli, tmp_path):
    seeds = [train(f"=1+1,seed={seed}", "--seed", seed) for seed in (0, 1)]
    train("<script>", "--learning-rate", "0.1")
    result = cli("report", tmp_path / "runs", "--out", tmp_path / "out", "--single-column", "--json")
    names = ["<script>", "=1+1", "zero velocity", "constant velocity"]
    assert [(row["model"], row["seeds"]) for row in result["errors"]] == list(
        zip(names, [1, 2, None, None], strict=True)
    )
    errors = [cli("evaluate", "clips", "--run", run, "--json")["mpjpe"] for run in seeds]
    mean, deviation = statistics.mean(errors), statistics.stdev(errors)
    assert result["errors"][1]["MPJPE (mm)"] == pytest.approx({"mean": mean, "std": deviation})
    (difference,) = result["differences"]
    assert difference["difference (mm)"] == pytest.approx(mean - result["errors"][0]["MPJPE (mm)"]["mean"], abs=1e-4)
    assert (result["resampled"], result["warnings"]) == ({"unit": "clips", "count": 6}, [])

    tags, texts = read_page(tmp_path / "out/index.html")
    assert not {"script", "iframe", "a"} & {tag for tag, _ in tags}
    sources = [attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes]
    assert len(sources) == 7 and all(source.startswith("data:") for source in sources)
    assert {*names, *ACTIONS, result["fingerprint"]} <= set(texts)
    assert [row[0] for row in read_csv(tmp_path / "out/tables/errors.csv")[1:3]] == ["<script>", "'=1+1"]
    actions = read_csv(tmp_path / "out/tables/actions.csv")
    assert (actions[0][3], actions[2][0]) == ("'=1+1", "'=1+1")
    for name in ("horizon", "learning", "actions", "poses"):
        pdf = (tmp_path / f"out/figures/{name}.pdf").read_bytes()
        assert b"/MediaBox [ 0 0 234 " in pdf and b"/Type3" not in pdf  # 3.25 inches


def test_the_baselines_errors_by_hand_with_chosen_labels_and_horizons(train, cli, tmp_path, undrawn):
    """The test clips glide at 13.5 mm a frame on average, so only their root moves."""
    words = ["report", train("iaa=none"), "--out", tmp_path, "--label", "iaa=none=Ours", "--at-ms", 100, "--at-ms", 500]
    result = cli(*words, "--label", "zero velocity=Still", "--pair", "Ours", "constant velocity", "--json")

    def means(table, row):
        return [cell["mean"] for cell in list(result[table][row].values())[2:]]

    assert [row["model"] for row in result["pose"]] == ["Ours", "Still", "constant velocity"]
    assert list(result["errors"][0])[2:] == ["MPJPE (mm)", "100 ms", "500 ms"]
    assert means("errors", 1) == pytest.approx([13.5 * 15.5, 13.5 * 3, 13.5 * 15], abs=0.01)
    assert means("root", 1) == pytest.approx(means("errors", 1), abs=0.01)
    assert means("pose", 1) + means("errors", 2) == pytest.approx([0] * 6, abs=0.01)
    assert [row["Still"] for row in result["joints"]] == pytest.approx([13.5 * 15.5] * len(result["joints"]), abs=0.01)
    assert [row["minus"] for row in result["differences"]] == ["Still", "constant velocity"]
    assert r"constant velocity &  & \textbf{0.00} & \textbf{0.00} &" in (tmp_path / "tables/errors.tex").read_text()
    assert "<b>0.00</b>" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "no frame is forecast at 80 ms" in cli(*words, "--at-ms", 80, status=2)
    assert "no model 'theirs'" in cli(*words, "--label", "theirs=x", status=2)
    assert "two models the name" in cli(*words, "--label", "zero velocity=Ours", status=2)


def test_it_says_where_the_runs_differ(train, tmp_path, undrawn):
    runs = [train("usual"), train("other", "--observed", 8, "--future", 20, "--augment", "turn+mirror", "--steps", 3)]
    result = report(runs, tmp_path / "out")
    history, augmentation, budget, windows = result["warnings"]
    assert history == "These runs differ in history: 12 frames for usual; 8 frames for other."
    assert augmentation == "These runs differ in augmentation: none for usual; mirror+turn for other."
    assert "2 steps of 16 windows for usual" in budget and "training windows" in windows
    assert set(result["warnings"]) <= set(read_page(tmp_path / "out/index.html")[1]) & set(str(result).splitlines())
    assert result["windows"] == 6 * 15  # of 12 + 20 frames


def test_learned_clips_are_not_scored_for_any_model(train, describe, cli, tmp_path, undrawn):
    early = train("early")
    describe(ACTIONS, {"train": ["s3"], "val": ["s2"], "test": ["s1", "s4"]})
    result = report([early, train("late")], tmp_path)
    assert (result["windows"], sorted(result["left_out"])) == (3 * 5, sorted(f"s1_{action}" for action in ACTIONS))
    assert result["errors"][2]["MPJPE (mm)"]["mean"] == pytest.approx(15 * 15.5, abs=0.01)  # zero velocity on s4
    describe(ACTIONS, {"train": ["s3", "s4"], "val": ["s2"], "test": ["s1"]})
    cli("report", early, "--out", tmp_path / "none", status=1)
    assert not (tmp_path / "none").exists()


def test_what_is_missing_is_stated(train, cli, raw, tmp_path, undrawn):
    write(raw, {f"s1_{ACTIONS[0]}.npz": b"damaged"})
    cli("prepare", "clips", "--skip-damaged")
    shards, run = report(train("gaps"), tmp_path)["warnings"]
    assert "1 of 12 clips is missing" in shards and "gaps" in run and "1 of 12 clips is missing" in run


def test_unfinished_runs_are_not_pooled_and_those_without_weights_are_named(train, cli, raw, tmp_path, undrawn):
    train("a,seed=0"), train("a,seed=1", "--seed", 1, "--minutes", "1e-9")
    for path in train("gone").glob("*.safetensors"):
        path.unlink()
    result = report(tmp_path / "runs", tmp_path)
    assert [row["model"] for row in result["errors"][:-2]] == ["a", "a (unfinished)"]
    weightless, unfinished = result["warnings"]
    assert weightless.endswith(f"no weights: {tmp_path / 'runs/gone'}.") and unfinished.endswith("settings: a,seed=1.")
    assert "has no weights" in cli("report", tmp_path / "runs/gone", status=1)
    assert "is not a run" in cli("report", raw, status=1)
    cli("prepare", "ntu", "--raw", write(tmp_path / "ntu", made.ntu_files()))
    cli("train", "ntu", "--out", tmp_path / "runs/ntu", *SMALL)
    assert "trained on clips and ntu" in cli("report", tmp_path / "runs", status=2)


def test_an_own_model_is_swept_as_the_manual_says_and_reported_without_its_source(
    describe, cache, net_file, tmp_path, undrawn
):
    describe()
    recipe = write(net_file.parent, {"own.toml": blocks("reports.md", "toml")[1].encode()}) / "own.toml"
    asked = {"dataset": "clips", "cache": cache, "out": tmp_path / "runs", "seed": 0, "options": {"hidden": 64}}
    swept = sweep(recipe, **asked, steps=2)["table"]
    net_file.write_text(net_file.read_text().replace("poses[:, -1:] +", "poses[:, -1:] -"))
    assert [row["name"] for row in sweep(recipe, **asked, steps=2, table=True)["table"]] == ["model=joint-mixer"]
    net_file.unlink()
    result = report(tmp_path / "runs", tmp_path)
    errors = {row["model"]: row["MPJPE (mm)"]["mean"] for row in result["errors"][:2]}
    assert errors == pytest.approx({row["name"]: row["mpjpe"]["mean"] for row in swept}, rel=1e-3)
    assert list(errors) == ["model=my_model.Net,hidden=64", "model=joint-mixer"] and not result["warnings"]


def test_the_pretrained_run_stands_among_the_runs(describe, cli, cache, tmp_path, undrawn):
    describe()
    asked = {"dataset": "clips", "cache": cache, "out": tmp_path / "runs", "steps": 1}
    sweep(grid={"seed": [0]}, **asked)
    assert Run.open(tmp_path / "runs/seed=0").settings.init is None  # though `train clips` would fine-tune
    result = report(["pretrained", tmp_path / "runs"], tmp_path)
    assert [row["model"] for row in result["errors"][:2]] == ["pretrained", "joint-mixer"]
    observed = Run.open(tmp_path / "runs/seed=0").observed
    alone = cli("evaluate", "clips", "--run", "pretrained", "--observed", observed, "--json")
    assert result["errors"][0]["MPJPE (mm)"]["mean"] == pytest.approx(alone["mpjpe"])
    assert "give --dataset" in cli("report", "pretrained", status=2)


def test_a_strip_of_poses_by_hand(train, tmp_path):
    runs, clip = [Run.open(train("a")), "zero-velocity", "constant-velocity"], f"s3_{ACTIONS[0]}"
    figure = plot_window(
        runs, tmp_path / "poses.pdf", clip=clip, frame=12, at_ms=[500, 1000], labels={tmp_path / "runs/a": "$A^$"}
    )
    (axes,) = figure.axes
    rows = ["Ground truth", "$A^$", "zero velocity", "constant velocity"]
    assert [text.get_text() for text in axes.texts] == [*rows, "0 ms", "500 ms", "1000 ms"]
    poses = np.array([each.get_segments() for each in axes.collections if hasattr(each, "get_segments")])
    true, drawn = poses[[8, 9, 13, 14]], poses[[11, 12, 16, 17]]  # in the rows of the two baselines
    true, drawn = true.reshape(2, 2, -1, 2), drawn.reshape(2, 2, -1, 2)
    np.testing.assert_allclose(drawn[1], true[1], atol=1e-4)
    lag = (true[0] - drawn[0]).mean(axis=1)
    assert lag[0, 0] > 0 and lag[1] == pytest.approx([2 * lag[0, 0], 0], abs=1e-4)
    assert np.ptp(true[0, 0, :, 1]) > 2 * np.ptp(true[0, 0, :, 0])  # upright
    assert b"/Type3" not in (tmp_path / "poses.pdf").read_bytes()
    assert Image.open(io.BytesIO(figure._repr_png_())).width == 6.875 * 200
    for wrong, said in [({"clip": "s1"}, "no scored window"), ({"clip": clip, "frame": 40}, "the nearest is 15")]:
        with pytest.raises(SettingsError, match=said):
            plot_window(runs, **wrong)


def test_the_manuals_python(cli, raw, tmp_path, monkeypatch, encoder, undrawn, capsys):
    monkeypatch.chdir(write(tmp_path, {"grid.toml": blocks("reports.md", "toml")[0].encode()}))
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(videos=True)))
    cli("sweep", "grid.toml", "--steps", 1, "--part", "1/9", "--width", 8)
    exec(*blocks("reports.md", "python"), names := {})
    assert "0 of 9 runs are scored" in capsys.readouterr().out
    assert names["best"]["model"] == "constant velocity" and len(names["figure"].axes[0].texts) == 3 + 4
