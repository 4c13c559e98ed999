"""Which of a file's points are a person's joints, and the skeleton that they form."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.motion.catalogue import catalogue, closest_known
from posecast.motion.known import build_skeleton, known_joints, tracked_joints
from posecast.motion.landmarks import head_and_foot, landmarks_of
from posecast.motion.names import joint_keys, match_joints
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.readers.recording import Recording, UnstatedError
from posecast.pipeline.readers.tables.headers import column_key
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

from .clips_toml import MAX_SKELETON_JOINTS, Description

UNLABELLED = re.compile(r"\*\d+|unlabell?ed.*|", re.IGNORECASE)
NUMBERED = re.compile(r"[\W_]*(?:(?:joint|j|landmark|lm|keypoint|kp|point|body|pose)s?[\W_]*){0,2}(\d{1,6})", re.I)
MAX_CLUSTER = 9  # markers; a subject with this many or fewer is a rigid cluster on a limb, not a person
# The joint counts of arrays that begin with a known skeleton and add further points, such as hands and a face.
WIDER = {"mediapipe": (75, 543, 553), "coco": (133,), "halpe": (136,), "smpl": (45,)}


class OtherJointsError(DamagedInputError):
    """A file that lacks joints of the skeleton."""


class Body(NamedTuple):
    skeleton: Skeleton
    head: str | None  # the filter's height rule measures from `head` to `foot`
    foot: str | None


def describe_body(description: Description) -> Body:
    """Build the skeleton from clips.toml and the survey. If parents and root are both stated, nothing is inferred."""
    found = description.found
    known = description.skeleton or found.skeleton
    joints = description.joints or found.joints or (known_joints(known) if known else None)
    if not joints:
        raise PosecastError("clips.toml: set `joints` or `skeleton`, as there is no recording to read the joints from")
    try:
        parents = _parent_indices(joints, description.parents) if description.parents else found.parents
        if description.parents and description.root:
            body = Body(Skeleton(joints=joints, parents=parents or [], root=description.root), None, None)
        else:
            skeleton = build_skeleton(joints, parents, description.root)
            body = Body(skeleton, *head_and_foot(skeleton))
        pairs = body.skeleton.pairs if description.pairs is None else description.pairs
        skeleton = replace(body.skeleton, pairs=pairs, scales=description.groups)
        for joint in filter(None, (description.head, description.foot)):
            skeleton.index(joint)
    except PosecastError as error:
        raise PosecastError(f"clips.toml: {error}") from None
    return Body(skeleton, description.head or body.head, description.foot or body.foot)


def _parent_indices(joints: list[str], parents: Sequence[str | int]) -> list[int]:
    if unknown := [parent for parent in parents if isinstance(parent, str) and parent and parent not in joints]:
        raise PosecastError(f"the parent {unknown[0]!r} is not one of the joints")
    indices = [parent if isinstance(parent, int) else joints.index(parent) if parent else -1 for parent in parents]
    Skeleton(joints=joints, parents=indices, root=None)  # raises if the parents do not form a tree
    return indices


def point_names(file: RawFile, recording: Recording, description: Description) -> list[str]:
    """Return a distinct name for each of a file's points. An unnamed or unused point gets an empty string."""
    count, order = recording.positions.shape[1], description.file_order
    own = list(recording.joints or ())
    if own and (not all(map(NUMBERED.fullmatch, own)) or (order and None not in match_joints(order, own))):
        seen: Counter[str] = Counter()
        return [seen.update([name]) or (f"{name}#{seen[name]}" if name and seen[name] > 1 else name) for name in own]

    if not order:
        fitting = [name for name, known in catalogue().items() if count in (len(known.joints), *WIDER.get(name, ()))]
        what = f"does not name its {count} joints"
        if fitting:
            raise UnstatedError(file, f"{what}, which may be those of {' or '.join(fitting)}", "skeleton", fitting[0])
        raise UnstatedError(file, what, "joints", [f"point {n}" for n in range(min(count, MAX_SKELETON_JOINTS))])
    numbers = [int(match[1]) for name in own if (match := NUMBERED.fullmatch(name))] or list(range(count))
    fits = count in (len(order), *WIDER.get(description.skeleton or "", ()))
    indices = description.indices or (list(range(len(order))) if fits else [])
    if len(indices) != len(order) or max(indices) >= count:
        raise file.damaged(
            f"has {count} joints, and clips.toml names {len(order)}: correct that, or give each joint's index in the "
            "file, from 0, as in indices = [0, 11, 12, ...]"
        )
    names = dict(zip(np.argsort(numbers)[indices].tolist(), order, strict=True))
    return [names.get(point, "") for point in range(count)]


def _subjects(names: Sequence[str]) -> dict[str, list[int]]:
    """Group the labelled points by the prefix before a colon, which names a person or a prop."""
    subjects = defaultdict(list)
    for point, name in enumerate(names):
        subject, _, label = name.rpartition(":")
        if not UNLABELLED.fullmatch(label):
            subjects[subject].append(point)
    return subjects


def find_people(file: RawFile, names: Sequence[str], joints: Sequence[str]) -> list[list[int]]:
    """Return, for each subject that has all of `joints`, the indices of those joints among the file's points."""

    def match(points: Sequence[int]) -> list[int | None]:
        plain = {column_key(names[point]): n for n, point in enumerate(points)}
        found = match_joints(joints, [names[point] for point in points])
        found = [plain.get(column_key(joint)) if n is None else n for joint, n in zip(joints, found, strict=True)]
        return [None if n is None else points[n] for n in found]

    everyone = [match(range(len(names)))]
    prefixed = any(":" in joint for joint in joints) and set(joints) <= set(names)
    apart = [] if prefixed else [match(points) for points in _subjects(names).values() if len(points) >= len(joints)]
    for matches in (apart, everyone):
        whole = [points for found in matches if len({*(points := [p for p in found if p is not None])}) == len(joints)]
        if whole:
            return whole
    nearest = min([*apart, *everyone], key=lambda found: found.count(None))
    lacking = [joint for joint, point in zip(joints, nearest, strict=True) if point is None] or list(joints)
    raise OtherJointsError(
        f"{file}: lacks the joints {some(lacking)}, and has {some([name for name in names if name])}: list the "
        "joints that all files share under `joints` in clips.toml, or leave this file out with `exclude`"
    )


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Proposal(NamedTuple):
    joints: list[str]
    parents: list[int] | None
    others: list[str]  # the file's labelled points that are not among `joints`


def propose_joints(file: RawFile, recording: Recording, names: list[str], root: str | None) -> Proposal:
    """Choose a person's joints: without props, unlabelled markers, End Sites and dummies above the hips."""
    extras = set(recording.extras)
    subjects = [[p for p in points if names[p].partition("#")[0] not in extras] for points in _subjects(names).values()]

    def likeness(points: list[int]) -> tuple[int, int]:
        return len(landmarks_of([names[point] for point in points])), len(points)

    points = max(filter(None, subjects), key=likeness, default=[])
    if recording.parents:  # one tree may mix prefixes, as a dummy above `mixamorig:Hips` does
        is_one_body = recording.parents.count(-1) == 1
    else:
        is_one_body = len(points) <= MAX_CLUSTER and likeness(points)[0] < 2
    if is_one_body:
        points = sorted(point for subject in subjects for point in subject)
    labels = {point: names[point].rpartition(":")[2] for point in points}
    if len(set(labels.values())) < len(labels):
        labels = {point: names[point] for point in points}
    if len(labels) > MAX_SKELETON_JOINTS:
        raise file.damaged(f"has {len(labels)} joints: list at most {MAX_SKELETON_JOINTS} under `joints` in clips.toml")

    kept = _without_fixtures(recording.positions, sorted(labels))
    if recording.parents:
        kept = _without_dummies(recording, kept, labels)
    elif known := closest_known([labels[point] for point in kept]):
        kept = [p for p, key in zip(kept, joint_keys([labels[p] for p in kept]), strict=True) if key in known.parents]
    kept = [point for point in sorted(labels) if point in kept or labels[point] == root]
    if len(kept) < 2:
        raise file.damaged("has fewer than two labelled joints, and a skeleton needs at least two")
    others = [names[point] for points in subjects for point in points if point not in kept]
    parents = subtree(recording.parents, kept) if recording.parents else None
    return Proposal([labels[point] for point in kept], parents, others)


def subtree(parents: Sequence[int], kept: Sequence[int]) -> list[int]:
    """Return each kept joint's nearest kept ancestor, as an index into `kept`. Parents must precede their children."""
    places = {joint: place for place, joint in enumerate(kept)}
    nearest = {-1: -1}  # for each joint, its own place among `kept`, or that of an ancestor
    for joint, parent in enumerate(parents):
        nearest[joint] = places.get(joint, nearest[parent])
    return [nearest[parents[joint]] for joint in kept]


def _ranges(positions: Array) -> Array:
    """Return each point's range of motion over the frames, along the axis on which that range is largest."""
    return np.nan_to_num((np.fmax.reduce(positions) - np.fmin.reduce(positions)).max(axis=-1))


def _without_fixtures(positions: Array, points: list[int]) -> list[int]:
    """Leave out points that stay put while the body travels farther than its own size."""
    if not points:
        return points
    poses = positions[:: len(positions) // 500 + 1, points]
    moved = _ranges(poses)
    is_still = (moved < 0.01 * np.median(moved)) & ~np.isnan(poses).all(axis=(0, 2))
    size = np.median(_ranges(poses[:, ~is_still].swapaxes(0, 1)))
    return [point for point, still in zip(points, is_still, strict=True) if not (still and np.median(moved) > size)]


def _without_dummies(recording: Recording, points: list[int], labels: dict[int, str]) -> list[int]:
    """Leave out the joints above the pelvis, and a fixed top joint from which the body moves away."""
    assert recording.parents is not None
    parents = subtree(recording.parents, points)
    dummies = set()
    pelvis = landmarks_of([labels[point] for point in points], parents).get("pelvis")
    while pelvis is not None and (pelvis := parents[pelvis]) >= 0:
        dummies.add(pelvis)
    poses = recording.positions[:: len(recording.positions) // 500 + 1, points]
    is_fixed = _ranges(poses) == 0
    for joint, parent in enumerate(parents):
        if parent >= 0 and is_fixed[parent]:
            length = np.linalg.norm(poses[:, joint] - poses[:, parent], axis=-1)
            if np.fmax.reduce(length) > 1.001 * np.fmin.reduce(length):
                dummies |= set(np.flatnonzero(is_fixed).tolist())
    return [point for joint, point in enumerate(points) if joint not in dummies]


def root_among_tracked(skeleton: Skeleton) -> int | None:
    """Return the root's index, or None if the root is computed from other joints instead of tracked."""
    return skeleton.root_index if skeleton.root in tracked_joints(skeleton) else None
