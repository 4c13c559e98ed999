import csv
import html.parser
import io
import statistics
from itertools import product

import made
import numpy as np
import pytest
from made import walk, write

from posecast.cache.manifest import Manifest
from posecast.experiments.reporting.comparison import compare, find_runs
from posecast.experiments.reporting.differences import differences, verdicts
from posecast.experiments.reporting.tables import Table
from posecast.train.scoring.scores import Scorer
from posecast.train.scoring.significance import paired

SMALL = ["--model", "traj-gcn", "--width", "8", "--blocks", "1", "--steps", "2"]
ACTIONS = ["<script>alert(1)", "=1+1", "$x_1^$ 100% &"]


@pytest.fixture
def train(cli, raw, tmp_path):
    clips = [f"s{subject}_{action}" for subject in range(1, 5) for action in ACTIONS]
    files = {f"{clip}.npz": made.npz_bytes(positions=walk(46, 5 + number)) for number, clip in enumerate(clips)}
    description = made.toml(skeleton="kinect", units="m", fps=30, names="{subject}_{action}", actions=ACTIONS)
    description += b'[splits]\ntrain = ["s1"]\nval = ["s2"]\ntest = ["s3", "s4"]'
    cli("prepare", "clips", "--raw", write(raw, files | {"clips.toml": description}))

    def run(name, *flags):
        cli("train", "clips", "--out", tmp_path / "runs" / name, *SMALL, *flags)
        return tmp_path / "runs" / name

    return run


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
    result = cli("report", tmp_path / "runs", "--out", tmp_path / "out", "--json")
    assert [(row["model"], row["seeds"]) for row in result["errors"]] == [
        ("<script>", 1),
        ("=1+1", 2),
        ("zero velocity", None),
    ]
    errors = [cli("evaluate", "clips", "--run", run, "--json")["mpjpe"] for run in seeds]
    assert result["errors"][1]["MPJPE (mm)"] == pytest.approx(
        {"mean": statistics.mean(errors), "std": statistics.stdev(errors)}
    )
    (difference,) = result["differences"]
    assert difference["difference (mm)"] == pytest.approx(
        statistics.mean(errors) - result["errors"][0]["MPJPE (mm)"]["mean"], abs=1e-4
    )
    assert (result["resampled"], result["warnings"]) == ({"unit": "clips", "count": 6}, [])

    tags, texts = read_page(tmp_path / "out/index.html")
    assert not {"script", "iframe", "a"} & {tag for tag, _ in tags}
    sources = [attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes]
    assert len(sources) == 6 and all(source.startswith("data:") for source in sources)
    assert {"<script>", "=1+1", *ACTIONS, result["fingerprint"]} <= set(texts)
    assert [row[0] for row in read_csv(tmp_path / "out/tables/errors.csv")] == [
        "model",
        "<script>",
        "'=1+1",
        "zero velocity",
    ]
    actions = read_csv(tmp_path / "out/tables/actions.csv")
    assert (actions[0][3], actions[2][0]) == ("'=1+1", "'=1+1")
    for name in ("horizon", "learning", "actions"):
        assert (tmp_path / f"out/figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_runs_on_different_data_are_never_compared_silently(train, cli, raw, tmp_path):
    runs = [train("usual"), train("short", "--observed", "8", "--future", "20")]
    words = ["report", *runs, "--out", tmp_path / "out", "--json"]
    result = cli(*words)
    assert [warning[:41] for warning in result["warnings"]] == ["These runs were trained on different data"]
    assert result["warnings"][0] in read_page(tmp_path / "out/index.html")[1]
    assert result["windows"] == 6 * 15  # of 12 + 20 frames
    cli("prepare", "clips", "--raw", write(raw, {f"s1_{ACTIONS[1]}.npz": made.npz_bytes(positions=walk(46, 1))}))
    assert "trained on other data than these shards" in cli(*words)["warnings"][1]
    begun = train("begun", "--minutes", "1e-9")
    for path in runs[1].glob("*.safetensors"):
        path.unlink()
    weightless, unfinished = cli("report", begun, runs[1], *words[3:])["warnings"]
    assert weightless.endswith(f"no weights: {runs[1]}.") and unfinished.endswith("their settings: begun.")
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files()))
    cli("train", "ntu", "--out", tmp_path / "ntu", *SMALL)
    assert "of clips and ntu" in cli("report", runs[0], tmp_path / "ntu", status=2)
    assert "is not a run" in cli("report", raw, status=1)


def test_latex_and_csv_by_hand():
    table = Table(["a_b", "mm"], [["[x] 5% & \\", {"mean": -1.234, "std": 0.5}], ["-x", {"mean": 2.0, "std": None}]])
    assert table.csv().decode("utf-8-sig").splitlines() == ["a_b,mm,mm sd", "[x] 5% & \\,-1.234,0.5", "'-x,2.0,"]
    assert r"{[}x{]} 5\% \& \textbackslash{} & -1.23 $\pm$ 0.50 \\" in table.latex().decode().splitlines()


@pytest.mark.parametrize(("suiting", "luck"), [(3, 0.5), (0.1, 2)], ids=["clips differ", "seeds differ"])
def test_intervals_cover_no_difference_however_many_windows_overlap(monkeypatch, suiting, luck):
    monkeypatch.setattr("posecast.train.scoring.significance.RESAMPLES", 300)
    random, units, covered = np.random.default_rng(0), np.repeat(np.arange(15), 200), 0

    def seeds(shift=0):
        """Each model suits some clips, and each seed has its luck."""
        suits = random.normal(0, suiting, 15)[units]
        return [shift + suits + random.normal(0, luck) for _ in range(3)]

    for _ in range(200):
        low, high = paired(seeds(), seeds(), units, np.ones(3000))[1]
        covered += low < 0 < high
    assert 184 <= covered < 200
    estimate, (low, high) = paired(seeds(-20), seeds(), units, np.ones(3000))
    assert low < estimate < high < 0
    assert paired([np.array([1.0, 4])], [np.zeros(2)], np.arange(2), np.array([2, 1])) == (2, None)


def test_the_image_helps_only_if_it_beats_each_control(cli, raw, cache, tmp_path, encoder, monkeypatch):
    """The errors are set by hand; benchmarks/controls.py trains for them."""
    clips = [
        made.TRAIN,
        made.TRAIN_2,
        *(f"S001C00{c}P00{p}R001A00{a}" for c, p, a in product((1, 2), (3, 6), range(1, 6))),
    ]
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(clips, frames=43, videos=True)))
    cli("sweep", "controls", "--out", tmp_path / "runs", *SMALL)
    result = cli("report", tmp_path / "runs", "--out", tmp_path, "--json")
    assert (result["resampled"], result["warnings"]) == ({"unit": "clips", "count": 5}, [])  # two views are one
    baselines = {"traj-gcn", "iaa=p1,control=no-image", "iaa=p1,control=shuffled-images"}
    assert {(row["model"], row["minus"]) for row in result["differences"]} == {("iaa=p1", name) for name in baselines}
    assert len({row["MPJPE (mm)"]["mean"] for row in result["errors"]}) == 5

    def verdict(runs, *better):
        """Gated runs whose control is among `better` have an error of 45 mm, and all others of 50."""
        random = np.random.default_rng(0)

        def score(_, run):
            return random.normal(45 if run.settings.iaa and run.settings.control in better else 50, 1, (20, 30)), None

        monkeypatch.setattr(Scorer, "score", score)
        return verdicts(differences(compare(runs, Manifest.open(cache, "ntu"))))["iaa=p1"]

    runs = find_runs([tmp_path / "runs"])
    assert verdict(runs, None) == "helps"
    assert verdict(runs) == verdict(runs, None, "no-image") == verdict(runs, None, "shuffled-images") == "no gain"
    assert verdict([run for run in runs if run.settings.seed], None) == "undecided"
