"""Which landmark each marker of a marker set moves with, from the names that laboratories give them."""

import re
from dataclasses import replace

from .landmarks import landmarks_of
from .names import joint_keys, side_and_part
from .skeleton import Skeleton

# For a word or code in a marker's name, the landmarks that may carry it, the nearest first. The first matching
# pattern wins. A marker on a bone is carried by the joint at which the bone starts, or else by its other end.
_CARRIERS = {
    r"toe|meta|forefoot|midfoot|^(mt|fm)\d": "toe ankle",
    r"hee|^m?ank|foo|calc|malleol|^(fcc|fal|tam)$": "ankle toe",
    r"kne|shank|shin|tib|calf|^(s[hk]\d|shn|sha|fle|fme|fax|ttc?|hf)$": "knee ankle",
    r"thi|asi|psi|waist|iliac|troch|hip|pelv|sacr|^(th\d|i[ap]s|[fb]wt|gtr|ftc|hjc)": "hip pelvis",
    r"wr[abi]|hand|fin|thumb|index|styl|^(rsp|usp|h[ml]\d)$": "wrist elbow",
    r"elb|forearm|^(frm|fa\d|hle|hme|uhe)$": "elbow wrist",
    r"head|temple|eye|^ear|nose|^([fb]hd|hd[fb])$": "head neck",
    r"sho|acr|arm|bicep|scap|clav|ste?rn|chest|^(upa|ua\d|snj|sxs|[ct]v?\d+)": "shoulder neck",
}


def with_carriers(skeleton: Skeleton) -> Skeleton:
    """Give each marker the landmark that it moves with as its parent. A skeleton with bones is returned unchanged."""
    if len(skeleton.bones):
        return skeleton
    landmarks = landmarks_of(skeleton.joints, skeleton.parents)
    parents = []
    for joint, (side, part) in enumerate(map(side_and_part, joint_keys(skeleton.joints))):
        carriers = next((names.split() for words, names in _CARRIERS.items() if re.search(words, part)), [])
        found = [
            landmarks[name] for carrier in carriers for name in (carrier, f"{side}_{carrier}") if name in landmarks
        ]
        parents.append(found[0] if found and joint not in landmarks.values() else -1)
    return replace(skeleton, parents=parents)
