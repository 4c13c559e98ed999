"""The TOML file that describes a user's own recordings. See docs/own-data.md."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from posecast.cache.manifest import SPLITS
from posecast.core.errors import PosecastError
from posecast.pipeline.sources.archives import READ_ERRORS
from posecast.pipeline.sources.listing import list_sources, visible_path
from posecast.pipeline.sources.raw import RawFile

MM_IN = {"mm": 1, "cm": 10, "m": 1000}


def _texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _lists(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_texts, value.values()))


def _text(value: Any) -> bool:
    return isinstance(value, str)


# Each key, a test of its value, and an example.
KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "fps": (lambda v: type(v) in (int, float) and 0 < v <= 1000, "30"),
    "units": (lambda v: _text(v) and v in MM_IN, '"m", "cm" or "mm"'),
    "skeleton": (lambda v: v == "kinect", '"kinect"'),
    "joints": (lambda v: _texts(v) and 2 <= len(v) <= 500, '["hips", "head"], with 2 to 500 names'),
    "parents": (lambda v: _texts(v) or (isinstance(v, list) and {*map(type, v)} == {int}), '["", "hips"] or [-1, 0]'),
    "root": (_text, '"hips"'),
    "head": (_text, '"head"'),
    "foot": (_text, '"left_foot"'),
    "pairs": (
        lambda v: isinstance(v, list) and all(_texts(p) and len(p) == 2 for p in v),
        '[["left_hand", "right_hand"]]',
    ),
    "groups": (lambda v: isinstance(v, list) and all(g and _lists(g) for g in v), '[{ trunk = ["hips", "head"] }]'),
    "frame_size": (
        lambda v: isinstance(v, list) and len(v) == 2 and all(type(n) is int and n > 0 for n in v),
        "[1280, 720]",
    ),
    "names": (lambda v: _text(v) and 0 < v.count("*") + v.count("{") <= 4, '"{subject}_{action}_*"'),
    "actions": (lambda v: _texts(v) and len(v) < 30_000, '["walk", "reach"]'),
    "exclude": (_texts, '["s3_walk_2"]'),
    "splits": (lambda v: _lists(v) and set(v) <= set(SPLITS), '{ train = ["s1"], val = ["s2"], test = ["s3"] }'),
    "seed": (lambda v: type(v) is int, "0"),
}


def find_description(raw: Sequence[str], stored: Mapping[str, Any]) -> dict[str, Any]:
    """`clips.toml` under `raw`, or else the only TOML file there, or else the stored description."""
    found = []
    for _, listing in list_sources(raw):
        with suppress(*READ_ERRORS):  # the scan names such a source
            found += [(path, c) for c, _ in listing if (path := visible_path(c)) and path.suffix.lower() == ".toml"]
    copies = [copy for path, copy in found if path.name.lower() == "clips.toml"] or [copy for _, copy in found]
    if not copies and not stored:
        raise PosecastError(
            f"no clips.toml in {', '.join(raw)}: it gives the joints, units and frame rate, at the least "
            'skeleton = "kinect", units = "m" and fps = 30'
        )
    read = [_read(RawFile.at(copy)) for copy in copies]
    if any(description != read[0] for description in read):
        raise PosecastError(f"{' and '.join(map(str, copies))} differ: keep one, named clips.toml")
    return read[0] if read else dict(stored)


def _read(file: RawFile) -> dict[str, Any]:
    try:
        description = tomllib.loads(file.read(1).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise file.damaged("save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise file.damaged(f"is not valid TOML: {error}") from None
    needed = ["fps", "units", *([] if "skeleton" in description else ["joints", "parents", "root"])]
    faults = [f"{key} is missing, as in {key} = {KEYS[key][1]}" for key in needed if key not in description]
    for key, value in description.items():
        if key not in KEYS:
            faults.append(f"{key} is not one of {', '.join(KEYS)}")
        elif not KEYS[key][0](value):
            faults.append(f"{key} must be like {KEYS[key][1]}, not {value!r:.60}")
        elif "skeleton" in description and key in ("joints", "parents", "root", "pairs", "groups"):
            faults.append(f"{key} cannot be given beside skeleton")
    if faults:
        raise file.damaged("; ".join(faults))
    return description
