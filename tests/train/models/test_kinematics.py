import torch

from posecast.motion.skeleton import Skeleton
from posecast.train.models.layers.kinematics import ANGLE_UNIT, BoneLengths, Rotations

LEG = Skeleton(joints=["hip", "knee", "ankle"], parents=[-1, 0, 1], root="hip")
STANDING = torch.tensor([[[0.0, 0, 0], [0, -400, 0], [0, -900, 0]]])


def test_turning_the_thigh_swings_the_whole_leg_about_the_hip():
    angles = torch.zeros(1, 3, 3)
    angles[0, 1, 2] = 0.01 / ANGLE_UNIT  # about z, which takes down to +x
    moved = Rotations(LEG, 4, 1).displacements(STANDING, angles)
    torch.testing.assert_close(moved[0], torch.tensor([[0.0, 0, 0], [4, 0, 0], [9, 0, 0]]))


def test_a_step_of_one_joint_gives_the_others_the_steps_of_the_same_turn():
    rotations, steps = Rotations(LEG, 4, 1), torch.tensor([[[0.0, 0, 0], [0, 0, 0], [9, 7, 0]]])
    rotations.groups.data[:] = torch.tensor([0, 0, (500 / 900) ** 2])
    shared = rotations.shared_steps(STANDING, steps)  # the 7 mm along the leg are no turn
    torch.testing.assert_close(shared[0], torch.tensor([[0.0, 0, 0], [4, 0, 0], [9, 0, 0]]))


def test_half_of_a_thighs_extra_length_is_taken_from_it_and_the_shank_follows():
    stretched = torch.tensor([[0.0, 0, 0], [420, 0, 0], [420, -500, 0]]).expand(1, 2, 3, 3)
    corrected = BoneLengths(LEG, future=2)(STANDING, stretched)
    expected = torch.tensor([[0.0, 0, 0], [410, 0, 0], [410, -500, 0]]).expand(1, 2, 3, 3)
    torch.testing.assert_close(corrected, expected, rtol=0, atol=1e-3)


def test_a_rigid_motion_is_left_alone_and_a_bone_of_no_length_has_a_gradient():
    lengths, moved = BoneLengths(LEG, future=1), STANDING[:, None].roll(1, dims=3) + 70
    torch.testing.assert_close(lengths(STANDING, moved), moved)
    collapsed = torch.zeros(1, 1, 3, 3, requires_grad=True)
    lengths(0 * STANDING, collapsed).sum().backward()
    assert collapsed.grad.isfinite().all()
