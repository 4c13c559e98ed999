"""The known skeletons of skeletons.toml, and which of them a list of joints is."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .names import joint_keys

MIN_OVERLAP = 0.85  # joints that are no subset of a known skeleton match it if they include this share of it
MIN_PART = 7  # fewer joints than this fit too many skeletons


@dataclass(frozen=True)
class KnownSkeleton:
    """A tracker's skeleton. `parents` and `landmarks` name joints by `joint_key`, and a parent of "" is the root."""

    name: str
    joints: Sequence[str]
    parents: Mapping[str, str]
    landmarks: Mapping[str, str]


@cache
def catalogue() -> dict[str, KnownSkeleton]:
    """Return the known skeletons by name."""
    known = {}
    for name, table in tomllib.loads(Path(__file__).with_name("skeletons.toml").read_text("utf-8")).items():
        entries = [entry.partition("<") for entry in table["joints"].split()]
        joints = [joint for joint, _, _ in entries]
        key = dict(zip(joints, joint_keys(joints), strict=True)) | {"": ""}
        parents = {
            key[joint]: key[parent if marked else before]
            for (joint, marked, parent), before in zip(entries, ["", *joints], strict=False)
        }
        landmarks = {landmark: key[joint] for landmark, joint in table.get("landmarks", {}).items()}
        known[name] = KnownSkeleton(name, joints, parents, landmarks)
    return known


def closest_known(joints: Sequence[str]) -> KnownSkeleton | None:
    """Return the known skeleton that `joints` are, or are a part of, or extend by joints such as fingers."""
    keys = set(joint_keys(joints))
    best = max(catalogue().values(), key=lambda known: (len(keys & {*known.parents}), -len(known.joints)))
    shared = len(keys & {*best.parents})
    is_part = shared == len(keys) and shared >= MIN_PART
    return best if is_part or shared >= MIN_OVERLAP * len(best.joints) else None
