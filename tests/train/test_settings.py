"""Flags, recipes and defaults, and the learning rates that they give."""

from dataclasses import replace

import pytest
from made import write

from posecast.cache.manifest import Manifest, Traits
from posecast.train import train
from posecast.train.configure import configure, recipe_keywords
from posecast.train.progress import Progress
from posecast.train.schedules import learning_rate
from posecast.train.settings import TrainSettings


@pytest.fixture
def choose(ntu):
    def config(published=False, **given):
        manifest = Manifest.open(ntu, "ntu")
        window = manifest.settings | {"observed": 10, "future": 25}
        return configure(replace(manifest, traits=Traits(published_recipes=published), settings=window), given)

    return config


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model simlpe --iaa p1", "simlpe has no --iaa"),
        ("--model simlpe --range-output", "simlpe has no --range-output"),
        ("--model simlpe --dropout 0.9", "simlpe has no --dropout"),
        ("--model traj-gcn --nearness 1", "traj-gcn has no --nearness"),
        ("--model traj-gcn --iaa-layers 3", "needs --iaa"),
        ("--model joint-mixer --iaa p1", "joint-mixer has no --iaa"),
        ("--model tim --fuse-images", "tim has no --fuse-images"),
        ("--fuse-images --control no-image", "only --control shuffled-images"),
        ("--control shuffled-images", "--control needs a model with images"),
        ("--iaa p1 --no-with-features", "cannot have --no-with-features"),
        ("--iaa p1 --augment reverse", "image of a future frame"),
        ("--decay 0.5", "--decay needs --schedule decay"),
        ("--option heads=3", "joint-mixer has no option 'heads'"),
        ("--option mirror=3", "mirror"),
        ("--option width=2", "--width must be at least 4"),
        ("--option width=8 --width 16", "width is given twice"),
        ("--option width=8 --option width=16", "width is given twice"),
        ("--option width", "is not NAME=VALUE"),
        ("--augment mirror,turn", "some of mirror+turn"),
        ("--model zero-velocity", "nothing to train"),
        ("--model lstm", "FILE.py:CLASS"),
        ("--model irb --width 100", "223, 300"),
        ("--model tim --observed 5", "at least 7"),
        ("--batch-size 1", "--batch-size must be at least 2"),
        ("--learning-rate nan", "--learning-rate"),
        ("--device cuda:99", "not on this machine"),
    ],
)
def test_a_setting_that_is_wrong_or_would_be_ignored_is_refused_by_name(cli, ntu, tmp_path, flags, message):
    assert message in cli("train", "ntu", "--cache", ntu, "--out", tmp_path / "run", *flags.split(), status=2)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("wrong", [{"epoch": 3}, {"precision": "half"}, {"options": "width=8"}, {"init": 3}])
def test_wrong_keywords_are_refused_by_name(fit, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        fit(**wrong)


def test_published_recipes_apply_on_h36m_alone(choose):
    traj = choose(True, model="traj-gcn")
    assert [traj.flat[key] for key in ("batch_size", "dropout", "coefficients", "epochs")] == [16, 0.5, 30, 50]
    rates = [learning_rate(traj.settings, Progress(epoch=epoch), 1) for epoch in (0, 1, 49)]
    assert rates == pytest.approx([5e-4, 4.8e-4, 1.802e-4], rel=1e-3)
    assert choose(True, model="traj-gcn", future=10).options["coefficients"] == 15
    simlpe = choose(True, model="simlpe").settings
    assert (simlpe.observed, simlpe.future, simlpe.steps) == (50, 10, 40_000)
    assert learning_rate(simlpe, Progress(step=30_000), 1) == pytest.approx(1e-5)
    assert choose(model="traj-gcn").settings == TrainSettings(model="traj-gcn", observed=10, future=25)


def test_the_default_model_is_the_mixer_unless_the_gate_is_asked_for(choose):
    assert {choose(published).settings.model for published in (False, True)} == {"joint-mixer"}
    assert choose(iaa="p1").settings.model == "traj-gcn"


def test_a_configs_keywords_give_it_again_and_its_identity_follows_what_decides(choose):
    config = choose(True, model="msr-gcn", iaa="p2")
    assert choose(True, **config.keywords) == config
    assert choose(width=8).identity == choose(options={"width": 8}).identity != choose(width=9).identity


@pytest.mark.parametrize(("model", "whole"), [("joint-mixer", 256), ("traj-gcn", 64)])
def test_a_default_batch_is_halved_for_few_windows(ntu, tmp_path, monkeypatch, model, whole):
    small = {"model": model, "width": 4, "blocks": 1, "steps": 1, "device": "cpu"}
    assert train(ntu, "ntu", tmp_path / "few", **small).settings.batch_size == 16
    monkeypatch.setattr("posecast.train.trainer.MIN_STEPS", 0)
    assert train(ntu, "ntu", tmp_path / "many", **small).settings.batch_size == whole


def test_flags_override_a_recipe(fit, tmp_path):
    recipe = b"\xef\xbb\xbf[train]\r\nseed = 3\r\nbatch-size = 4\r\n"
    recipe += b"[train.ntu]\r\ndropout = 0\r\n[train.pku]\r\nseed = 9\r\n"
    write(tmp_path, {"mine.toml": recipe, "wrong.toml": b"[train]\nsead = 1\n"})
    used = fit(steps=1, recipe=tmp_path / "mine.toml").config.flat
    assert (used["seed"], used["dropout"], used["batch_size"]) == (3, 0, 8)
    with pytest.raises(ValueError, match="'sead'"):
        fit("other", recipe=tmp_path / "wrong.toml")


def test_the_papers_recipe_gives_its_output_range_to_the_model_that_has_one():
    assert recipe_keywords("paper", "ntu", {"model": "msr-gcn"})["range_output"]
    assert "range_output" not in recipe_keywords("paper", "ntu", {})


def test_the_plateau_schedule():
    settings, progress, rates = TrainSettings(), Progress(), []
    while not progress.finished(settings):
        rates.append(learning_rate(settings, progress, 1))
        progress.end_epoch(1.0)
    assert rates == pytest.approx([1e-3] * 6 + [1e-4] * 5 + [1e-5])


def test_a_cycle_rises_for_a_twentieth_and_falls_to_its_last_step():
    def rates(**length):
        settings = TrainSettings(schedule="cycle", learning_rate=1, **length)
        return [learning_rate(settings, Progress(step=step), 10) for step in range(100)]

    assert rates(epochs=10) == rates(steps=100)
    assert [rates(epochs=10)[step] for step in (0, 4, 52, 99)] == pytest.approx([0.1, 0.9, 0.5, 0.5 / 95])
