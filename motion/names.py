"""Comparing joint names whatever their case, separators, prefix and way of saying left and right."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_INITIAL_SIDE = re.compile(r"([lr])([uf]arm|shoulder|elbow|wrist|hand|hip|thigh|knee|shin|ankle|foot|toe)")
_SPELLED_SIDE = re.compile(r"(left|right)(.+)|(.+)(left|right)")


def joint_key(name: str) -> str:
    """Return a form of `name` that is the same for `ShoulderLeft`, `L.Shoulder` and `mixamorig:left_shoulder`."""
    return _key(_words(name))


@lru_cache(maxsize=64)
def _joint_keys(joints: tuple[str, ...]) -> tuple[str, ...]:
    names = [_words(joint) for joint in joints]
    backwards = _without_prefixes([words[::-1] for words in _without_prefixes(names)])
    keys = [_key(words[::-1]) for words in backwards]
    return tuple(_with_initial_side(key, set(keys)) for key in keys)


def _without_prefixes(names: list[list[str]]) -> list[list[str]]:
    while len(names) > 2:
        prefix, count = Counter(words[0] if len(words) > 1 else "" for words in names).most_common(1)[0]
        if not prefix or prefix in _SIDES or count < 0.8 * len(names):
            break
        names = [words[1:] if words[:1] == [prefix] else words for words in names]
    return names


def joint_keys(joints: Sequence[str]) -> list[str]:
    """Return the `joint_key` of each joint of one skeleton, refined by comparing the names with each other.

    A first or last word that nearly all joints share, such as `Bip01` or `joint`, is dropped.
    `LASI` is a left joint if there is a `RASI`.
    """
    return list(_joint_keys(tuple(joints)))


def match_joints(wanted: Sequence[str], available: Sequence[str]) -> list[int | None]:
    """Return the index in `available` of each wanted joint, or None where no name, or more than one, fits."""
    forms: list[Callable[[Sequence[str]], list[str]]] = [list, lambda joints: [*map(joint_key, joints)], joint_keys]
    found: list[int | None] = [None] * len(wanted)
    for form in forms:
        keys = form(available)
        free = [(key, index) for index, key in enumerate(keys) if index not in found]
        counts = Counter(key for key, _ in free)
        unique = {key: index for key, index in free if counts[key] == 1}
        found = [
            unique.pop(key, None) if index is None else index for index, key in zip(found, form(wanted), strict=True)
        ]
    return found


def side_and_part(key: str) -> tuple[str, str]:
    """Split a joint's key into "left", "right" or "", and the rest."""
    side, _, part = key.rpartition("_")
    return side, part


def find_pairs(joints: Sequence[str]) -> list[list[str]]:
    """Return the [left, right] pairs among the joint names."""
    named = dict(zip(joint_keys(joints), joints, strict=True))
    others = {joint: key.replace("left_", "right_") for key, joint in named.items() if key.startswith("left_")}
    return [[joint, named[other]] for joint, other in others.items() if other in named]


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(re.split(r"[:|]", unicodedata.normalize("NFC", name))[-1])]


def _key(words: list[str]) -> str:
    sides = [index for index, word in enumerate(words) if word in _SIDES]
    if sides and len(words) > 1:
        return f"{_SIDES[words[sides[0]]]}_{''.join(words[: sides[0]] + words[sides[0] + 1 :])}"
    if spelled := _SPELLED_SIDE.fullmatch(whole := "".join(words)):
        return f"{spelled[1] or spelled[4]}_{spelled[2] or spelled[3]}"
    initial = _INITIAL_SIDE.fullmatch(whole)
    return f"{_SIDES[initial[1]]}_{initial[2]}" if initial else whole


def _with_initial_side(key: str, keys: set[str]) -> str:
    """Read an l or r at either end of `key` as its side, if `keys` has the other side too."""
    if "_" in key or len(key) < 3:
        return key
    if {f"l{key[1:]}", f"r{key[1:]}"} <= keys and key[0] in "lr":
        return f"{_SIDES[key[0]]}_{key[1:]}"
    if {f"{key[:-1]}l", f"{key[:-1]}r"} <= keys and key[-1] in "lr":
        return f"{_SIDES[key[-1]]}_{key[:-1]}"
    return key
