"""A whole skeleton from joint names: its root, its tree and its left and right pairs."""

import re
from collections.abc import Sequence

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import SettingsError

from .catalogue import catalogue, closest_known
from .landmarks import ARM, LEG, SIDES, landmarks_of
from .names import find_pairs, joint_keys, side_and_part
from .skeleton import HIPS_MIDPOINT, MARKER_MEAN, Skeleton

MIN_PLACED = 0.7  # if a smaller share of the joints can be given a parent, they are taken for a marker set

# The landmark from which a joint hangs, by a word in its name.
_HANGS_FROM = {
    "toe|heel|foot|ankle|ball": "ankle",
    "hand|thumb|index|middle|ring|pinky|little|finger|palm": "wrist",
    "eye|(?<!for)ear|nose|mouth|jaw|head|chin|face": "head",
    "clavicle|collar|shoulder|scapula|neck": "neck",
    "spine|chest|torso|thorax|abdomen|back|hip|waist|navel": "pelvis",
}


def known_joints(name: str) -> list[str]:
    """Return the joints of the known skeleton `name`, in the tracker's order."""
    names = {re.sub("[^a-z0-9]", "", known): known for known in catalogue()}
    if not (known := names.get(re.sub("[^a-z0-9]", "", name.lower()))):
        raise SettingsError(f"no known skeleton is named {name!r}; there are: {', '.join(catalogue())}")
    return list(catalogue()[known].joints)


def identify_skeleton(joints: Sequence[str]) -> str | None:
    """Return the name of the known skeleton that `joints` are, in whole or in part, or None."""
    known = closest_known([joint for joint in joints if joint not in (HIPS_MIDPOINT, MARKER_MEAN)])
    return known.name if known else None


def build_skeleton(
    joints: str | Sequence[str], parents: Sequence[int] | None = None, root: str | None = None
) -> Skeleton:
    """Return the skeleton for `joints`, a known skeleton's name or a list of joint names, inferring what is not given.

    The tree is `parents`, or a known skeleton's, or a proposal from the names; a marker set gets none. The root is
    `root` or the pelvis. Without either, a root is appended, which `add_root` computes: the midpoint of
    the hips, or the mean of all joints.
    """
    names = known_joints(joints) if isinstance(joints, str) else list(joints)
    landmarks = landmarks_of(names, parents)
    tree = list(parents) if parents is not None else _propose_tree(names, landmarks)
    pairs = find_pairs(names)
    if tree is None and 4 * len(pairs) < len(names):  # markers on one side of the body cannot be mirrored
        pairs = []
    if root is None and tree is not None:
        if "pelvis" in landmarks:
            root = names[landmarks["pelvis"]]
        elif parents is not None and tree.count(-1) == 1:
            root = names[tree.index(-1)]
        elif {"left_hip", "right_hip"} <= landmarks.keys():
            root = HIPS_MIDPOINT
    root = root or MARKER_MEAN
    if root in (HIPS_MIDPOINT, MARKER_MEAN) and root not in names:
        names.append(root)
        tree = tree and [*(len(tree) if parent < 0 and root == HIPS_MIDPOINT else parent for parent in tree), -1]
    return Skeleton(joints=names, parents=tree or [-1] * len(names), root=root, pairs=pairs)


def tracked_joints(skeleton: Skeleton) -> list[str]:
    """Return the joints that a tracker gives, which are all but a root that `add_root` computes."""
    joints = list(skeleton.joints)
    return joints[:-1] if joints[-1] in (HIPS_MIDPOINT, MARKER_MEAN) else joints


def root_weights(skeleton: Skeleton) -> Array:
    """Return each tracked joint's share in a root that `add_root` computes."""
    weights: Array = np.ones(len(skeleton.joints) - 1)
    if skeleton.joints[-1] == HIPS_MIDPOINT:
        landmarks = landmarks_of(skeleton.joints, skeleton.parents)
        weights = np.isin(np.arange(len(weights)), [landmarks["left_hip"], landmarks["right_hip"]])
    return np.asarray(weights / weights.sum())


def add_root(poses: Array, skeleton: Skeleton) -> Array:
    """Extend poses of the tracked joints (..., joints, 3) by the skeleton's computed root, if it has one."""
    if len(tracked_joints(skeleton)) == len(skeleton.joints):
        return poses
    root = poses[..., root_weights(skeleton) > 0, :].mean(axis=-2, keepdims=True)
    return np.concatenate([poses, root], axis=-2)


def _propose_tree(joints: Sequence[str], landmarks: dict[str, int]) -> list[int] | None:
    """Return each joint's parent, with -1 for those that hang from a root to be added, or None for a marker set."""
    keys, top = joint_keys(joints), landmarks.get("pelvis", -1)
    parents = {top: -1} if top >= 0 else {}
    if known := closest_known(joints):
        for joint, key in enumerate(keys):
            if key in known.parents and joint != top:
                parent = known.parents[key]
                while parent and parent not in keys:
                    parent = known.parents[parent]
                parents[joint] = keys.index(parent) if parent else top

    chains = [["pelvis", "neck", "head"]]
    chains += [["pelvis", "neck", *(f"{side}_{part}" for part in ARM)] for side in SIDES]
    chains += [["pelvis", *(f"{side}_{part}" for part in LEG)] for side in SIDES]
    nearest = {}  # for each landmark, its joint, or that of the next one towards the pelvis
    for chain in chains:
        above = -1
        for landmark in chain:
            if landmark in landmarks:
                parents.setdefault(landmarks[landmark], above)
            above = nearest[landmark] = landmarks.get(landmark, above)

    for joint, (side, part) in enumerate(map(side_and_part, keys)):
        holder = next((landmark for words, landmark in _HANGS_FROM.items() if re.search(words, part)), "")
        if (carrier := nearest.get(holder, nearest.get(f"{side}_{holder}"))) is not None:
            parents.setdefault(joint, carrier)
    if not known and (len(landmarks) < 2 or len(parents) < MIN_PLACED * len(joints)):
        return None
    return [parents.get(joint, top) for joint in range(len(joints))]
