"""Augmentation, weight averaging and the cycle schedule."""

import made
import numpy as np
import pytest
import torch
from made import walk, write

from posecast.cache import Skeleton, Windows
from posecast.pipeline.datasets import kinect
from posecast.train.augment import Augmenter
from posecast.train.batches import Batches
from posecast.train.ema import Average
from posecast.train.models.layers.mirror import Mirror, body_axes, twins
from posecast.train.progress import Progress
from posecast.train.settings import AUGMENTATIONS, TrainSettings

SKELETON = kinect.kept()
ROOT = SKELETON.root_index


@pytest.fixture
def vary(cli, raw, cache):
    """Plain and varied windows of a body that moves 10 mm a frame along x, with a gap, and then of one elsewhere."""
    gapped = walk(110)
    gapped[50] = np.nan
    files = {made.TRAIN: gapped, made.TRAIN_2: walk(45, x=-1.5)}
    cli("prepare", "ntu", "--raw", write(raw, {f"{name}.skeleton": made.ntu_text(p) for name, p in files.items()}))

    def both(kinds, room=2**30, device="cpu"):
        torch.manual_seed(0)
        batches = Batches(Windows(cache, "ntu"), torch.device(device), room)
        numbers = torch.arange(len(batches)).repeat(8)
        return batches.poses(numbers).cpu(), Augmenter(batches, TrainSettings(augment=kinds))(numbers)[0].cpu()

    return both


def test_mirroring_exchanges_the_sides_of_half_the_windows(vary):
    plain, varied = vary("mirror")
    mirrored = plain[:, :, twins(SKELETON)] * torch.tensor([1, 1, -1])  # it faces along x
    same, other = ((varied - poses).abs().amax(dim=(1, 2, 3)) < 0.01 for poses in (plain, mirrored))
    assert (same ^ other).all()
    assert 0.4 < same.float().mean() < 0.6
    assert SKELETON.joints[twins(SKELETON)[SKELETON.index("left_wrist")]] == "right_wrist"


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


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_the_axes_are_found_in_any_coordinates(order):
    poses = torch.tensor(walk(5)[:, [made.JOINTS.index(joint) for joint in SKELETON.joints]][..., order]).float()
    assert body_axes(SKELETON, poses) == (order.index(1), order.index(2))
    (mirror := Mirror(SKELETON)).set_axis(order.index(2))
    assert torch.equal(mirror(mirror(poses[None])), poses[None])


def test_a_share_of_one_is_the_plain_mean_and_training_goes_on_from_the_last_weights():
    model = torch.nn.Linear(1, 1, bias=False)
    average = Average(model, 1)
    for step, value in enumerate([3, 6, 12]):
        model.weight.data.fill_(value)
        average.update(step)
    with average.applied():
        assert model.weight.item() == pytest.approx(7)
    assert model.weight.item() == 12


def test_a_cycle_rises_for_a_twentieth_and_falls_to_its_last_step():
    def rates(**length):
        settings = TrainSettings(schedule="cycle", learning_rate=1, **length)
        return [Progress(step=step).learning_rate(settings, 10) for step in range(100)]

    assert rates(epochs=10) == rates(steps=100)
    assert [rates(epochs=10)[step] for step in (0, 4, 52, 99)] == pytest.approx([0.1, 0.9, 0.5, 0.5 / 95])


def test_wide_shoulders_are_not_taken_for_the_vertical():
    skeleton = Skeleton(joints=["chest", "head", "l", "r"], parents=[-1, 0, 0, 0], root="chest", pairs=[["l", "r"]])
    assert body_axes(skeleton, torch.tensor([[[0.0, 0, 0], [0, 200, 20], [400, 0, 0], [-400, 0, 0]]])) == (1, 0)
