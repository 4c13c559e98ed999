"""Augmentation and weight averaging."""

import made
import numpy as np
import pytest
import torch
from made import walk
from runs import prepare_people, weights

from posecast.cache import Windows
from posecast.pipeline.datasets import kinect
from posecast.train.data.augment import Augmenter
from posecast.train.data.batches import Batches
from posecast.train.settings import AUGMENTATIONS

SKELETON = kinect.kept()
ROOT = SKELETON.root_index


@pytest.fixture(scope="module")
def vary(prepare_ntu):
    """Plain and varied windows of a body that moves 10 mm a frame along x, with a gap, and then of one elsewhere."""
    gapped = walk(110)
    gapped[50] = np.nan
    files = {made.TRAIN: gapped, made.TRAIN_2: walk(45, x=-1.5)}
    cache = prepare_ntu({f"{name}.skeleton": made.ntu_text(poses) for name, poses in files.items()})

    def both(kinds, room=2**30, device="cpu"):
        torch.manual_seed(0)
        batches = Batches(Windows(cache, "ntu"), torch.device(device), room)
        numbers = torch.arange(len(batches)).repeat(8)
        return batches.gather(numbers)[0].cpu(), Augmenter(batches, set(kinds.split("+")))(numbers)[0].cpu()

    return both


def test_mirroring_exchanges_the_sides_of_half_the_windows(vary):
    plain, varied = vary("mirror")
    mirrored = plain[:, :, SKELETON.mirror_order] * torch.tensor([1, 1, -1])  # it faces along x
    same, other = ((varied - poses).abs().amax(dim=(1, 2, 3)) < 0.01 for poses in (plain, mirrored))
    assert (same ^ other).all()
    assert 0.4 < same.float().mean() < 0.6
    assert SKELETON.joints[SKELETON.mirror_order[SKELETON.index("left_wrist")]] == "right_wrist"


def test_turning_keeps_heights_and_distances(vary):
    plain, varied = vary("turn")
    torch.testing.assert_close(varied[..., 1], plain[..., 1], atol=0.01, rtol=0)
    torch.testing.assert_close(varied.norm(dim=-1), plain.norm(dim=-1), atol=0.01, rtol=0)
    headings = torch.atan2(varied[:, -1, ROOT, 2], varied[:, -1, ROOT, 0]).rad2deg()
    assert (headings.min(), headings.max()) == pytest.approx((-30, 30), abs=1)


@pytest.mark.parametrize(("kind", "most", "travel_changes"), [("resize", 0.1, True), ("stretch", 0.2, False)])
def test_bones_change_alike_on_both_sides_and_in_all_frames(vary, kind, most, travel_changes):
    plain, varied = vary(kind)
    factors = SKELETON.bone_lengths(varied.numpy()) / SKELETON.bone_lengths(plain.numpy())
    assert np.abs(factors - 1).max() == pytest.approx(most, abs=0.01)
    assert np.ptp(factors, axis=1).max() < 1e-3
    left, right = (SKELETON.bones[:, 0].tolist().index(SKELETON.index(f"{s}_knee")) for s in ("left", "right"))
    np.testing.assert_allclose(factors[..., left], factors[..., right], atol=1e-3)
    assert ((varied - plain)[:, :, ROOT].abs().max() > 1) == travel_changes


def test_another_tempo_never_reaches_into_a_gap_or_another_clip(vary):
    steps = vary("tempo+reverse")[1][:, :, ROOT, 0].diff(dim=1)
    torch.testing.assert_close(steps, steps[:, :1].expand_as(steps), atol=0.01, rtol=0)
    assert (steps.abs().min(), steps.abs().max()) == pytest.approx((7.8, 12.8), abs=0.2)
    assert 0.4 < (steps < 0).float().mean() < 0.6


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_mapped_and_held_frames_vary_alike_and_stay_centred(vary, device):
    held, mapped = vary("+".join(AUGMENTATIONS), device=device)[1], vary("+".join(AUGMENTATIONS), room=0)[1]
    torch.testing.assert_close(held, mapped, atol=0.01, rtol=0)
    assert held[:, 11, ROOT].abs().max() < 0.01


def test_turning_is_about_the_preparations_up_axis(tmp_path):
    batches = Batches(Windows(prepare_people(tmp_path, up="z"), "clips"), torch.device("cpu"), 0)
    plain, varied = (gather(torch.arange(20))[0] for gather in (batches.gather, Augmenter(batches, {"turn"})))
    torch.testing.assert_close(varied[..., 2], plain[..., 2], atol=0.01, rtol=0)
    assert (varied - plain)[..., 1].abs().max() > 10


def test_an_average_over_all_steps_is_the_mean_of_their_weights_and_training_goes_on_from_the_last(fit):
    steps = [weights(fit(steps=step, average=1, schedule="decay")) for step in (1, 2, 3)]
    taken = torch.stack([step["unaveraged.exit_sizes.bias"] for step in steps])
    torch.testing.assert_close(steps[-1]["model.exit_sizes.bias"], taken.mean(dim=0))
    plain = weights(fit("plain", steps=3, average=0, schedule="decay"))
    assert plain["model.exit_sizes.bias"].equal(taken[-1]) and not taken[-1].equal(taken[0])
