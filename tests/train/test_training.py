import signal

import made
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made import TRAIN, walk, write
from runs import history, weights

from posecast.cache import Windows
from posecast.train.batches import Batches, of_other_clips
from posecast.train.progress import Progress
from posecast.train.run import Run
from posecast.train.runtime.distributed import Team
from posecast.train.runtime.memory import free_bytes
from posecast.train.settings import TrainSettings, choose_settings, default_batch_size

SMALL = ["--width", "16", "--blocks", "1", "--batch-size", "8", "--device", "cpu"]


@pytest.fixture
def train(cli, raw, tmp_path, encoder):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(frames=60, videos=True)))
    return lambda run, *flags, status=0: cli("train", "ntu", "--out", tmp_path / run, *flags, status=status)


def test_zero_velocity_by_hand(cli, raw):
    other = made.TEST.replace("A001", "A002")
    files = {f"{made.TEST}.skeleton": made.ntu_text(walk(44, 10)), f"{other}.skeleton": made.ntu_text(walk(42, 30))}
    cli("prepare", "ntu", "--raw", write(raw, files))
    scores = cli("evaluate", "ntu", "--model", "zero-velocity", "--json")
    assert scores["windows"] == 4
    assert scores["mpjpe"] == pytest.approx(15 * 15.5)  # 3 windows at 10 mm a frame, and 1 at 30
    assert list(scores["at_ms"])[:3] == ["33", "67", "100"]
    assert scores["at_ms"]["1000"] == pytest.approx(450)
    assert scores["mean_up_to_ms"]["100"] == pytest.approx(30, abs=1e-3)
    assert scores["per_action"]["eat meal/snack"]["mpjpe"] == pytest.approx(30 * 15.5)
    assert "232.50" in cli("evaluate", "ntu", "--model", "zero-velocity")


def test_training_beats_zero_velocity_and_keeps_the_best_epoch(train, cli, tmp_path):
    assert "learning_rate=0.03" in train("run", *SMALL, "--epochs", "25", "--learning-rate", "0.03")
    scores = cli("evaluate", "ntu", "--run", tmp_path / "run", "--split", "val", "--json")
    assert scores["mpjpe"] < 0.5 * scores["zero_velocity"]["mpjpe"]
    best = min(history(tmp_path / "run"), key=lambda row: row["val_loss"])
    assert scores["mpjpe"] == pytest.approx(best["val_mpjpe"], abs=1e-2)
    assert "nothing to do" in train("run")


@pytest.mark.parametrize(
    "model",
    [
        ["--iaa", "p2", "--augment", "tempo", "--average", "0.5"],
        ["--model", "simlpe"],
        ["--fuse-images", "--schedule", "decay"],
    ],
    ids=["gated", "simlpe", "fused"],
)
def test_a_run_stopped_within_an_epoch_ends_with_the_same_weights(train, tmp_path, model):
    flags = [*model, *(SMALL[2:] if "simlpe" in model else SMALL)]
    train("whole", *flags, "--epochs", "3")
    train("pieces", *flags, "--epochs", "3", "--steps", "3")
    train("pieces", "--steps", "7")
    train("pieces", *flags, "--steps", "1000")
    for name in ("checkpoint", "best"):
        torch.testing.assert_close(
            weights(tmp_path / "pieces", name), weights(tmp_path / "whole", name), rtol=0, atol=0
        )
    train("other", *flags, "--epochs", "3", "--seed", "1")
    assert history(tmp_path / "other")[-1]["val_loss"] != history(tmp_path / "whole")[-1]["val_loss"]


def test_a_gate_without_its_image_may_train_backwards(train, cli, tmp_path):
    train("run", *SMALL, "--iaa", "p1", "--control", "no-image", "--augment", "reverse", "--steps", "1")
    assert np.isfinite(cli("evaluate", "ntu", "--run", tmp_path / "run", "--json")["mpjpe"])


def test_minutes_stops_with_a_usable_run(train, cli, tmp_path):
    assert "stopped at step 1;" in train("run", *SMALL, "--minutes", "1e-9")
    assert np.isfinite(cli("evaluate", "ntu", "--run", tmp_path / "run", "--json")["mpjpe"])


def test_resuming_with_other_settings_or_data_is_refused(train, cli, raw):
    train("run", *SMALL, "--epochs", "1")
    assert "--batch-size 8, not 4" in train("run", "--batch-size", "4", status=2)
    cli("prepare", "ntu", "--raw", write(raw, {"S001C001P007R001A001.skeleton": made.ntu_text(walk())}))
    train("run", "--epochs", "2")  # only the test split has changed
    cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": made.ntu_text(walk(60, 9))}))
    assert "other windows" in train("run", "--epochs", "3", status=1)


def test_a_batch_too_large_is_refused_beforehand(train, tmp_path, monkeypatch):
    monkeypatch.setattr("posecast.train.trainer.free_bytes", lambda device: 300 << 20)
    assert "use --batch-size 16 or less" in train(
        "run", "--model", "traj-gcn", "--batch-size", "2048", "--device", "cpu", status=1
    )
    assert "--iaa-layers" in train("run", "--iaa", "p1", status=1)
    assert not (tmp_path / "run").exists()


def test_free_memory_heeds_the_jobs_limit(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert free_bytes(torch.device("cpu")) < 100 << 20


def test_a_gated_run_needs_the_same_features(train, cli, tmp_path, encoder):
    train("run", *SMALL, "--steps", "1", "--iaa", "p1")
    assert cli("evaluate", "ntu", "--run", tmp_path / "run", "--json")["with_features"]
    cli("prepare", "ntu", "--input-px", "224")
    assert "needs features from" in cli("evaluate", "ntu", "--run", tmp_path / "run", status=1)


def test_damaged_weights_are_refused(train, cli, tmp_path):
    train("run", *SMALL, "--epochs", "1")
    path = Run.open(tmp_path / "run").kept_weights()
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert "wrong checksum" in cli("evaluate", "ntu", "--run", tmp_path / "run", status=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "simlpe", "--iaa", "p1"], "simlpe has no --iaa"),
        (["--iaa-layers", "3"], "needs --iaa"),
        (["--model", "joint-mixer", "--iaa", "p1"], "joint-mixer has no --iaa"),
        (["--model", "tim", "--fuse-images"], "tim has no --fuse-images"),
        (["--augment", "mirror,turn"], "some of mirror+turn"),
        (["--model", "zero-velocity"], "nothing to train"),
        (["--model", "irb", "--width", "100"], "223, 300"),
        (["--model", "tim", "--observed", "5"], "at least 7"),
        (["--batch-size", "1"], "--batch-size must be at least 2"),
        (["--learning-rate", "nan"], "--learning-rate"),
        (["--device", "cuda:99"], "not on this machine"),
    ],
)
def test_wrong_settings_name_their_flag(train, flags, message):
    assert message in train("run", *flags, status=2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("room", [0, 2**30], ids=["mapped", "held"])
def test_batches_equal_the_windows(train, cache, room, device):
    windows = Windows(cache, "ntu", with_features=True)
    batches = Batches(windows, torch.device(device), room).with_images(TrainSettings(iaa="p1"))
    assert bool(batches.held) == bool(room)
    poses, images = batches.gather(torch.tensor([37, 0, 19]))
    for number, pose, image in zip([37, 0, 19], poses.cpu(), images.cpu(), strict=True):
        np.testing.assert_array_equal(pose, np.concatenate([windows[number]["observed"], windows[number]["future"]]))
        np.testing.assert_array_equal(image, windows[number]["features"])


@pytest.mark.cuda
@pytest.mark.parametrize("model", [["--iaa", "p1", "--iaa-layers", "1"], ["--fuse-images", "--batch-size", "4"]])
def test_a_cuda_run_resumes_and_scores_alike_on_the_cpu(train, cli, tmp_path, model):
    assert "on cuda" in train("run", *model, "--epochs", "1")
    train("run", "--epochs", "2")
    scores = [cli("evaluate", "ntu", "--run", tmp_path / "run", "--device", on, "--json") for on in ("cpu", "cuda")]
    assert scores[0]["mpjpe"] == pytest.approx(scores[1]["mpjpe"], abs=0.1)


def test_the_plateau_schedule():
    settings, progress, rates = TrainSettings(), Progress(), []
    while not progress.finished(settings):
        rates.append(progress.learning_rate(settings, 1))
        progress.end_epoch(1.0)
    assert rates == pytest.approx([1e-3] * 6 + [1e-4] * 5 + [1e-5])


def test_published_recipes_apply_on_h36m_alone():
    window = {"observed": 10, "future": 25}
    traj = choose_settings("h36m", window, {"model": "traj-gcn"})
    assert (traj.batch_size, traj.dropout, traj.coefficients, traj.epochs) == (16, 0.5, 30, 50)
    rates = [Progress(epoch=epoch).learning_rate(traj, 1) for epoch in (0, 1, 49)]
    assert rates == pytest.approx([5e-4, 4.8e-4, 1.802e-4], rel=1e-3)
    assert choose_settings("h36m", window, {"model": "traj-gcn", "future": 10}).coefficients == 15
    simlpe = choose_settings("h36m", window, {"model": "simlpe"})
    assert (simlpe.observed, simlpe.future, simlpe.steps) == (50, 10, 40_000)
    assert Progress(step=30_000).learning_rate(simlpe, 1) == pytest.approx(1e-5)
    assert choose_settings("ntu", window, {"model": "traj-gcn"}) == TrainSettings(model="traj-gcn", **window)


def test_the_default_model_is_the_mixer_unless_the_gate_is_asked_for():
    window = {"observed": 10, "future": 25}
    assert {choose_settings(dataset, window, {}).model for dataset in ("ntu", "h36m")} == {"joint-mixer"}
    assert choose_settings("ntu", window, {"iaa": "p1"}).model == "traj-gcn"


def test_default_batch_sizes():
    cases = [
        ("ntu", True, 10**6),
        ("pku", True, 10**6),
        ("ntu", False, 10**6),
        ("ntu", True, 22_072),
        ("ntu", False, 145),
    ]
    assert [default_batch_size(*case) for case in cases] == [2048, 256, 64, 512, 16]


def test_flags_override_a_recipe(train, tmp_path):
    recipe = b"\xef\xbb\xbf[train]\r\nseed = 3\r\nbatch-size = 4\r\n"
    recipe += b"[train.ntu]\r\ndropout = 0\r\n[train.pku]\r\nseed = 9\r\n"
    write(tmp_path, {"mine.toml": recipe, "wrong.toml": b"[train]\nsead = 1\n"})
    train("run", *SMALL, "--steps", "1", "--recipe", tmp_path / "mine.toml")
    settings = Run.open(tmp_path / "run").settings
    assert (settings.seed, settings.dropout, settings.batch_size) == (3, 0, 8)
    assert "'sead'" in train("other", "--recipe", tmp_path / "wrong.toml", status=2)


def test_a_signal_during_validation_costs_no_epoch(train, tmp_path, monkeypatch):
    train("whole", *SMALL, "--epochs", "2")
    with monkeypatch.context() as patch:
        patch.setattr(Team, "share_statistics", lambda *_: signal.raise_signal(signal.SIGUSR1))
        assert "stopped at step 5" in train("pieces", *SMALL, "--epochs", "2", status=1)
    train("pieces")
    assert history(tmp_path / "pieces") == history(tmp_path / "whole")


@given(st.lists(st.integers(1, 5), min_size=2, max_size=9), st.integers(0, 99))
def test_shuffled_images_come_from_one_other_clip_each(lengths, seed):
    clips = np.repeat(np.arange(len(lengths)), lengths)
    pairs = set(zip(clips, clips[of_other_clips(clips, seed)], strict=True))
    assert all(own != donor for own, donor in pairs)
    assert sorted(donor for _, donor in pairs) == list(range(len(lengths)))


def test_tensorboard_gets_each_validation_once(train, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train("run", *SMALL, "--epochs", "1")
    train("run", "--epochs", "3")
    logged = events.EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("val_mpjpe")
    assert [row.step for row in logged] == [row["step"] for row in history(tmp_path / "run")]
    assert [row.value for row in logged] == pytest.approx([row["val_mpjpe"] for row in history(tmp_path / "run")])
