"""Random skeletons on CMU's bodies, since every tracker and rig puts its joints in places of its own."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from posecast.motion.landmarks import LANDMARKS, SIDES

from .cmu import JOINTS, cmu_skeleton
from .sampling import chance, uniform

# A joint lies on the line from one CMU point (0) to another (1), at a random position between the two numbers.
Place = tuple[str, str, float, float]
LANDMARK_PLACES: dict[str, Place] = {
    "pelvis": ("pelvis", "hips", -0.3, 1.1),
    "neck": ("shoulders", "neck", 0, 1.2),
    "head": ("neck", "head", 0.6, 2.4),
    "shoulder": ("shoulder", "neck", -0.1, 0.2),
    "elbow": ("elbow", "shoulder", -0.05, 0.1),
    "wrist": ("wrist", "hand", 0, 0.8),
    "hip": ("hip", "pelvis", -0.2, 0.5),
    "knee": ("knee", "hip", -0.05, 0.1),
    "ankle": ("ankle", "knee", -0.05, 0.1),
    "toe": ("ankle", "toe", 0.6, 1.4),
}
# The other joints that skeletons have, each with the landmark that it moves with.
FOLLOWER_PLACES: list[tuple[Place, str]] = [
    *[(("wrist", "hand", 0.6, 2), "wrist")] * 4,  # hands, thumbs and fingers
    (("neck", "head", 1.5, 3.5), "head"),  # the face and the top of the head
    *[(("neck", "head", 0, 0.8), anchor) for anchor in ("neck", "head")],
    (("pelvis", "chest", 0, 0.8), "pelvis"),
    (("pelvis", "chest", 0.4, 1.2), "neck"),
    *[(("neck", "shoulder", 0, 0.7), anchor) for anchor in ("neck", "shoulder")],  # collarbones
    (("ankle", "toe", 1.2, 1.8), "toe"),
    (("ankle", "toe", -0.6, 0.6), "ankle"),  # heels
    *[
        ((a, b, 0.2, 0.8), a)
        for a, b in [("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle")]
    ],
]
# The landmarks that a skeleton lacks, and the percentage of windows with that skeleton.
ABSENT_PERCENT = {
    "": 70,
    "pelvis neck": 5,
    "pelvis neck toe": 5,
    "toe": 5,
    "neck": 2,
    "knee ankle toe": 4,
    "pelvis hip knee ankle toe": 3,
    "pelvis hip knee ankle toe neck": 3,
    "neck head shoulder elbow wrist": 2,
    "neck elbow hip knee toe": 1,
}
FOLLOWERS = 5  # in each window
STRETCH = 0.2  # the largest relative change in a bone's length, the same on the left and the right
UNANCHORED_SHARE = 0.06  # the fraction of followers anchored to the pelvis, like markers in a set without bones


class Bodies(NamedTuple):
    poses: Tensor  # (windows, joints, samples, 3): the landmarks, then the followers
    present: Tensor  # (windows, landmarks), boolean
    nearest: Tensor  # (windows, FOLLOWERS): the landmark nearest to each follower
    anchors: Tensor  # (windows, FOLLOWERS): the landmark given to the network as each follower's anchor


class RandomSkeletons:
    """This transform turns CMU's skeleton into random skeletons. Each new joint is a weighted sum of CMU's joints."""

    def __init__(self) -> None:
        skeleton = cmu_skeleton()
        self._mirror = torch.from_numpy(skeleton.mirror_order)
        self._to_bones = torch.eye(len(JOINTS))
        self._to_bones[*torch.from_numpy(skeleton.bones.T)] = -1
        self._to_joints = self._to_bones.inverse()

        point = dict(zip([*JOINTS, "forward"], torch.eye(len(JOINTS) + 1), strict=True))
        point |= {f"{part}s": (point[f"left_{part}"] + point[f"right_{part}"]) / 2 for part in ("hip", "shoulder")}
        across, spine = point["left_shoulder"] - point["right_shoulder"], point["neck"] - point["pelvis"]
        self._torso_axes = torch.stack([across / 3, spine / 4.6, point["forward"]])  # each about 100 mm long

        def ends(place: Place, side: str) -> Tensor:
            start, stop = (point.get(name, point.get(f"{side}_{name}")) for name in place[:2])
            assert start is not None and stop is not None
            return torch.stack([start.lerp(stop, share) for share in place[2:]])

        sides_and_parts = [name.rpartition("_")[::2] for name in LANDMARKS]
        self._landmarks = torch.stack([ends(LANDMARK_PLACES[part], side) for side, part in sides_and_parts])
        self._followers = torch.stack([ends(place, side) for place, _ in FOLLOWER_PLACES for side in SIDES])
        self._nearest = torch.tensor([_landmark(part, side) for _, part in FOLLOWER_PLACES for side in SIDES])
        self._left = torch.tensor([_landmark(part, "left") for _, part in sides_and_parts])
        self._outward = torch.tensor(
            [[-1.0 if side == "right" else float(side == "left"), 1, 1] for side, _ in sides_and_parts]
        )
        self._present = torch.tensor(
            [[part not in absent.split() for _, part in sides_and_parts] for absent in ABSENT_PERCENT]
        )

    def __call__(self, poses: Tensor) -> Bodies:
        """`poses` are (windows, CMU's joints, samples, 3)."""
        count = len(poses)
        poses = self._stretch_and_mirror(poses)
        left, right, neck, pelvis = (
            poses[:, JOINTS.index(j)] for j in ("left_shoulder", "right_shoulder", "neck", "pelvis")
        )
        forward = 100 * nn.functional.normalize(torch.linalg.cross(left - right, neck - pelvis), dim=-1)

        offsets = 0.11 * torch.randn(count, len(LANDMARKS), 3)[:, self._left] * self._outward
        offsets += 0.04 * torch.randn_like(offsets)
        offsets[:, LANDMARKS.index("head"), 2] += uniform(-0.1, 1.1, count)  # some trackers' head is the nose
        landmarks = _between(self._landmarks, torch.rand(count, len(LANDMARKS))[:, self._left])
        kinds = torch.randint(len(self._followers), (count, FOLLOWERS))
        followers = _between(self._followers[kinds], torch.rand(count, FOLLOWERS))
        offsets = torch.cat([offsets, torch.randn(count, FOLLOWERS, 3) * uniform(0, 0.35, count, 1, 1)], dim=1)
        weights = torch.cat([landmarks, followers], dim=1) + offsets @ self._torso_axes
        poses = (weights @ torch.cat([poses, forward[:, None]], dim=1).flatten(2)).unflatten(2, (-1, 3))

        present = self._present[torch.multinomial(torch.tensor([*ABSENT_PERCENT.values()]).float(), count, True)]
        is_torso = torch.tensor([name.endswith(("shoulder", "hip")) for name in LANDMARKS])
        present &= is_torso | ~(chance(0.12, count, 1) & chance(0.15, count, len(LANDMARKS)))
        nearest = self._nearest[kinds]
        anchors = nearest.masked_fill(chance(UNANCHORED_SHARE, count, FOLLOWERS), LANDMARKS.index("pelvis"))
        return Bodies(poses, present, nearest, anchors)

    def _stretch_and_mirror(self, poses: Tensor) -> Tensor:
        change = uniform(-STRETCH, STRETCH, len(poses), len(JOINTS))
        change[:, JOINTS.index("pelvis")] = 0
        stretched = self._to_joints @ ((1 + (change + change[:, self._mirror]) / 2)[:, :, None] * self._to_bones)
        mirrored = chance(0.5, len(poses), 1, 1)
        poses = (torch.where(mirrored, stretched[:, self._mirror], stretched) @ poses.flatten(2)).view(poses.shape)
        poses[..., 0] *= 1 - 2 * mirrored.float()
        return poses


def _landmark(part: str, side: str) -> int:
    return LANDMARKS.index(part if part in LANDMARKS else f"{side}_{part}")


def _between(ends: Tensor, shares: Tensor) -> Tensor:
    return torch.lerp(ends[..., 0, :], ends[..., 1, :], shares[..., None])
