"""The 17 landmarks that human skeletons share, and which joint of a skeleton each one is."""

from collections.abc import Sequence
from functools import lru_cache

from .catalogue import closest_known
from .names import joint_keys
from .skeleton import HIPS_MIDPOINT, Skeleton

SIDES = ("left", "right")
ARM, LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle", "toe")
# The neck is the base of the neck, between the shoulders.
LANDMARKS = ("pelvis", "neck", "head", *(f"{side}_{part}" for limb in (ARM, LEG) for side in SIDES for part in limb))

# The names that a landmark has in the skeletons that we know, the surest first. A bone's name stands for the joint at
# which it starts. Each joint is taken once, in this order, so a name's meaning follows from the whole skeleton:
# `shoulder` beside `arm` is the collarbone, and `foot` beside `ankle` is the toe.
# A marker on a joint comes before a bone's name, which in a marker set stands for the middle of that bone. The codes
# are those of Plug-in Gait (`elb`, `fwt`) and of anatomical palpation (`hle`, `ias`).
_CENTRAL_NAMES = {
    "pelvis": "pelvis hips hip midhip hipcenter hipcentre centerhip chip spinebase root waist sacrum sacr",
    "neck": "spineshoulder shouldercenter shouldercentre neckbase neck neck01 neck1 lowerneck necklower c7 cv7 thorax",
    "head": "head nose headtop tophead hmd headset",
}
_SIDED_NAMES = {
    "elbow": "elbow elb elbowlat elbowout hle forearm farm lowerarm lowarm loarm armlower radius forearmbend",
    "shoulder": "sho shouldertop acromion acromium acr saj caj sae "
    "upperarm uarm uparm armupper humerus arm shoulder shldr shldrbend",
    "wrist": "wrist wra wri wristlat wristout rsp usp hand controller",
    "knee": "knee kne kneelat kneeout fle lowerleg lowleg loleg leglower shin calf shank tibia leg shankupper",
    "hip": "asis asi ias fwt waistfront upperleg upleg legupper thigh thighbend femur leg hip",
    "ankle": "ankle ank anklelat ankleout fal foot heel",
    "toe": "foot toebase ball footindex bigtoe toe toes toe0 forefoot toetip mt2 fm2 mt1 fm1",
}


def landmarks_of(joints: Sequence[str], parents: Sequence[int] | None = None) -> dict[str, int]:
    """Return the index of each landmark that these joints have. `parents` is their tree, if one is known."""
    return dict(_landmarks_of(tuple(joints), tuple(parents or ())))


@lru_cache(maxsize=64)
def _landmarks_of(joints: tuple[str, ...], parents: tuple[int, ...]) -> dict[str, int]:
    free = {key: index for index, key in reversed(list(enumerate(joint_keys(joints))))}
    known = closest_known(joints)
    found = {name: free.pop(key) for name, key in (known.landmarks if known else {}).items() if key in free}
    if HIPS_MIDPOINT in joints:
        found["pelvis"] = joints.index(HIPS_MIDPOINT)
    wanted = {landmark: names.split() for landmark, names in _CENTRAL_NAMES.items()}
    for side in SIDES:
        wanted |= {f"{side}_{part}": [f"{side}_{n}" for n in names.split()] for part, names in _SIDED_NAMES.items()}
    for landmark, keys in wanted.items():
        if landmark not in found and (key := next((key for key in keys if key in free), None)):
            found[landmark] = free.pop(key)
    if parents:
        _follow_tree(found, joint_keys(joints), parents)
    return {landmark: found[landmark] for landmark in LANDMARKS if landmark in found}


def _follow_tree(found: dict[str, int], keys: Sequence[str], parents: Sequence[int]) -> None:
    """Add to `found` the landmarks that no name matched, from the tree: a wrist's parent is the elbow, and so on."""

    def above(joint: int) -> int:
        parent = parents[joint]
        while parent >= 0 and any(word in keys[parent] for word in ("twist", "roll")):
            parent = parents[parent]
        return parent

    for side in SIDES:
        for lower, upper in [("wrist", "elbow"), ("elbow", "shoulder"), ("ankle", "knee"), ("knee", "hip")]:
            if f"{side}_{lower}" in found and f"{side}_{upper}" not in found:
                parent = above(found[f"{side}_{lower}"])
                if parent >= 0 and parent not in found.values() and keys[parent].startswith(f"{side}_"):
                    found[f"{side}_{upper}"] = parent
    fork = found.get("left_hip", -1)
    while fork >= 0 and keys[fork].startswith("left_"):
        fork = parents[fork]
    if fork >= 0 and fork not in found.values():
        found.setdefault("pelvis", fork)


def find_landmarks(skeleton: Skeleton) -> dict[str, str]:
    """Return the joint name for each of the `LANDMARKS` that `skeleton` has."""
    return {landmark: skeleton.joints[at] for landmark, at in landmarks_of(skeleton.joints, skeleton.parents).items()}


def head_and_foot(skeleton: Skeleton) -> tuple[str | None, str | None]:
    """Return the head and foot joints that --min-height-mm measures a body by, with None for one that is absent."""
    landmarks = find_landmarks(skeleton)
    feet = [landmarks[name] for name in ("left_toe", "left_ankle", "right_toe", "right_ankle") if name in landmarks]
    return landmarks.get("head"), feet[0] if feet else None
