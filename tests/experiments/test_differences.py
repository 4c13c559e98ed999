from itertools import product
from types import SimpleNamespace

import made
import numpy as np
import pytest

from posecast.cache.manifest import Manifest
from posecast.experiments.reporting.comparison import Comparison
from posecast.experiments.reporting.differences import differences, image_answers
from posecast.experiments.reporting.variants import find_runs, group_seeds
from posecast.train.scoring.evaluation import open_scorer
from posecast.train.scoring.significance import paired, units_of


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


def test_the_image_helps_only_if_it_beats_each_control(cli, raw, cache, tmp_path, encoder):
    """The errors are set by hand; benchmarks/controls.py trains for them."""
    tested = [f"S001C00{c}P00{p}R001A00{a}" for c, p, a in product((1, 2), (3, 6), range(1, 6))]
    cli(
        "prepare", "ntu", "--raw", made.write(raw, made.ntu_files([made.TRAIN, made.TRAIN_2, *tested], 43, videos=True))
    )
    swept = cli("sweep", "controls", "--out", tmp_path / "runs", "--width", 8, "--blocks", 1, "--steps", 1, "--json")
    assert len({run["scores"]["fingerprint"] for run in swept["runs"]}) == 1
    runs, random = find_runs(tmp_path / "runs"), np.random.default_rng(0)

    def compared(runs, *better):
        """Gated runs whose control is among `better` have an error of 45 mm, and all others of 50."""
        variants = group_seeds(runs)
        for variant in variants:
            mm = 45 if variant.runs[0].options["iaa"] and variant.runs[0].settings.control in better else 50
            variant.scores = [SimpleNamespace(by_window=random.normal(mm, 0.2, 20)) for _ in variant.runs]
        return differences(Comparison(scorer, variants, []))

    def answer(runs, *better):
        return image_answers(compared(runs, *better))["iaa=p1"]

    with open_scorer(Manifest.open(cache, "ntu"), runs) as scorer:
        assert len(set(units_of(scorer)[1])) == 5  # two views are one
        controls = {"traj-gcn", "iaa=p1,control=no-image", "iaa=p1,control=shuffled-images"}
        assert {(d.variant.name, d.baseline.name) for d in compared(runs)} == {("iaa=p1", name) for name in controls}
        assert answer(runs, None) == "helps"
        assert answer(runs) == answer(runs, None, "no-image") == answer(runs, None, "shuffled-images") == "no gain"
        assert answer([run for run in runs if run.settings.seed], None) == "undecided"
