import made
import numpy as np
import pytest
from made import write, written

from posecast.pipeline.datasets import h36m
from posecast.train.scoring.protocols import draw_frames


@pytest.fixture
def prepared(cli, raw):
    cli("prepare", "h36m", "--raw", write(raw, made.h36m_files()))


def test_forward_kinematics_by_hand():
    angles = np.zeros((1, 32, 3))
    angles[0, 0], angles[0, 1] = (1, 2, 3), (np.pi / 2, 0, 0)  # the root's turn is not applied
    np.testing.assert_allclose(h36m.forward_kinematics(angles)[0, 2], (-132.949, 0, 442.895), atol=1e-3)


def test_the_kept_joints():
    dataset = h36m.dataset()
    kept = [2, 3, 4, 5, 7, 8, 9, 10, 12, 13, 14, 15, 17, 18, 19, 21, 22, 25, 26, 27, 29, 30]
    assert [dataset.recorded.index(joint) for joint in dataset.kept.joints] == kept


def test_the_drawn_windows_are_the_literatures():
    assert draw_frames([1500, 1261], 4) == [[1137, 1195, 710, 251], [1005, 382, 354, 104]]


def test_a_score_is_the_mean_over_all_32_joints_and_over_whole_actions(prepared, cli, cache):
    scores = cli("evaluate", "h36m", "--model", "zero-velocity", "--json")
    assert (scores["actions"], scores["joints"], scores["protocol"]) == (["walking", "smoking"], 32, "all")
    arrays, means = made.stored(cache, "h36m"), []
    for action in scores["actions"]:
        takes = [arrays["parse", f"S5_{action}_{take}", "positions"] for take in (1, 2)]
        means.append(np.concatenate([np.linalg.norm(p[34:] - p[9:-25], axis=-1) for p in takes]).mean())
    assert scores["at_ms"]["1000"] == pytest.approx(np.mean(means), abs=1e-3)
    assert "mean over the actions walking, smoking" in cli("evaluate", "h36m", "--model", "zero-velocity")


def test_drawn_windows_forecast_the_same_frames_whatever_is_observed(prepared, cli, cache):
    before = written(cache)
    words = ["evaluate", "h36m", "--model", "zero-velocity", "--protocol", "p8", "--json"]
    short, long = cli(*words), cli(*words, "--observed", "50", "--future", "10")
    assert (short["windows"], short["at_ms"]["400"]) == (16, long["at_ms"]["400"])
    assert "up to date" in cli("prepare", "h36m", "--observed", "50")
    assert written(cache) == before


def test_what_does_not_apply_is_refused(prepared, cli, tmp_path):
    assert "no stage crop" in cli("crop", "h36m", status=2)
    assert "no images" in cli("train", "h36m", "--model", "irb", "--iaa", "p1", "--out", tmp_path / "run", status=2)
    assert "test split" in cli(
        "evaluate", "h36m", "--model", "zero-velocity", "--protocol", "p8", "--split", "val", status=2
    )


def test_simlpe_trains_on_10_frames_and_is_rolled_out(prepared, cli, tmp_path):
    assert "observed=50 future=10" in cli(
        "train", "h36m", "--model", "simlpe", "--steps", "2", "--out", tmp_path / "run"
    )
    assert list(cli("evaluate", "h36m", "--run", tmp_path / "run", "--json")["at_ms"])[-1] == "1000"


@pytest.mark.parametrize(("recipe", "runs"), [("irb-quick", 4), ("irb-short", 3), ("irb-long", 3), ("irb-width", 5)])
def test_recipes_run_and_hide_published_figures_for_another_model(prepared, cli, tmp_path, recipe, runs):
    result = cli("sweep", recipe, "--out", tmp_path, "--steps", "1", "--blocks", "1", "--json")
    assert len(result["runs"]) == runs
    for run in result["runs"]:
        assert all(error > 0 for error in run["rows"]["walking"]["ours"])
        assert not any(run["rows"]["walking"]["published"])
        assert not run["as_published"]


def test_a_sweep_averages_the_last_epochs_beside_the_published_figures(prepared, cli, tmp_path):
    recipe = (
        b'[sweep]\ndataset="h36m"\nprotocol="p8"\nat_ms=[400]\n[train]\nfuture=10\nkeep_epochs=2\n[grid]\nmodel=["tim"]'
    )
    words = ["sweep", write(tmp_path, {"one.toml": recipe}) / "one.toml", "--out", tmp_path / "runs"]
    scored = ["evaluate", "h36m", "--run", tmp_path / "runs/model=tim", "--protocol", "p8", "--last-epochs", "--json"]
    first = cli(*words, "--epochs", "1", "--json")["runs"][0]["scores"]["mpjpe"]
    (run,) = cli(*words, "--epochs", "3", "--json")["runs"]
    assert run["scores"]["weights"] == ["epoch-00002.safetensors", "epoch-00003.safetensors"]
    assert run["rows"]["walking"]["published"] == [34.1]
    assert run["rows"]["mean of these 2"]["published"] == [pytest.approx((34.1 + 29.1) / 2)]
    assert "(34.1)" in cli(*words, "--epochs", "3")
    (tmp_path / "runs/model=tim/epoch-00002.safetensors").rename(tmp_path / "second")
    third = cli(*scored)["mpjpe"]
    (tmp_path / "second").rename(tmp_path / "runs/model=tim/epoch-00003.safetensors")
    assert run["scores"]["mpjpe"] == pytest.approx((cli(*scored)["mpjpe"] + third) / 2)
    assert first != third
