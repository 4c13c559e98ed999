import numpy as np
import pytest

from posecast.core.errors import SettingsError
from posecast.motion.catalogue import catalogue
from posecast.motion.known import add_root, build_skeleton, identify_skeleton, known_joints, tracked_joints
from posecast.motion.landmarks import LANDMARKS, find_landmarks, head_and_foot
from posecast.motion.markers import with_carriers
from posecast.motion.names import match_joints
from posecast.motion.skeleton import Skeleton


@pytest.mark.parametrize("name", catalogue())
def test_a_known_skeleton_is_recognised_in_any_order_and_spelling(name):
    skeleton = build_skeleton(name)
    landmarks = find_landmarks(skeleton)
    assert skeleton.parents.count(-1) == 1 and skeleton.root == landmarks["pelvis"]
    assert set(LANDMARKS) - set(landmarks) <= {"neck", "left_toe", "right_toe"}
    assert (
        np.array(skeleton.parents)[skeleton.mirror_order] == np.append(skeleton.mirror_order, -1)[skeleton.parents]
    ).all()
    for limb in (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")):
        top, middle, end = (skeleton.index(landmarks[f"right_{part}"]) for part in limb)
        assert (skeleton.parents[end], skeleton.parents[middle]) == (middle, top)

    spelled = {joint: f"rig:{joint.upper().replace('_', ' ')}" for joint in reversed(known_joints(name))}
    other = build_skeleton(list(spelled.values()))
    assert identify_skeleton(other.joints) == name
    assert find_landmarks(other) == {landmark: spelled.get(joint, joint) for landmark, joint in landmarks.items()}


@pytest.mark.parametrize(
    ("name", "shoulder", "ankle", "toe"),
    [
        ("mixamo", "LeftArm", "LeftFoot", "LeftToeBase"),
        ("xsens-bvh", "LeftShoulder", "LeftAnkle", "LeftToe"),
        ("motive", "LUArm", "LFoot", "LToe"),
        ("kinect", "left_shoulder", "left_ankle", "left_foot"),
    ],
)
def test_a_name_means_what_its_skeleton_means_by_it(name, shoulder, ankle, toe):
    landmarks = find_landmarks(build_skeleton(name))
    assert [landmarks[f"left_{part}"] for part in ("shoulder", "ankle", "toe")] == [shoulder, ankle, toe]


def test_the_tree_gives_what_the_names_do_not():
    joints = ["Reference", "Becken", "Bein.L", "Knie.L", "Foot.L", "Bein.R"]
    skeleton = build_skeleton(joints, [-1, 0, 1, 2, 3, 1])
    assert list(find_landmarks(skeleton).values()) == joints[1:5] and skeleton.root == "Becken"


def test_an_unknown_skeleton_gets_a_proposal():
    parts = ["Pelvis", "Neck", "Head", "L UpperArm", "L Forearm", "L Hand", "L Finger0", "R UpperArm", "L Foot"]
    skeleton = build_skeleton([f"Bip01 {part}" for part in parts])
    assert identify_skeleton(skeleton.joints) is None
    assert (skeleton.parents, skeleton.pairs) == (
        [-1, 0, 1, 1, 3, 4, 5, 1, 0],
        [["Bip01 L UpperArm", "Bip01 R UpperArm"]],
    )
    assert head_and_foot(skeleton) == ("Bip01 Head", "Bip01 L Foot")


def test_an_upper_body_keeps_its_part_of_the_tree():
    joints = [joint for joint in known_joints("kinect") if not joint.endswith(("hip", "knee", "ankle", "foot"))]
    assert build_skeleton(joints) == build_skeleton("kinect").keep(joints)


def test_one_arm_alone_keeps_its_meaning():
    joints = [joint for joint in known_joints("motive") if joint not in ("RUArm", "RFArm", "RHand")]
    assert identify_skeleton(joints) == "motive" and find_landmarks(build_skeleton(joints))["left_shoulder"] == "LUArm"


def test_a_root_is_added_where_no_pelvis_is_tracked():
    coco, markers = build_skeleton("coco"), build_skeleton(["LASI", "RASI", "m1", "m2", "m3"])
    assert (coco.root, tracked_joints(coco)) == ("hips_midpoint", known_joints("coco"))
    assert add_root(np.arange(17.0)[:, None] * [1, 1, 1], coco)[-1].tolist() == [11.5] * 3
    assert (markers.root, len(markers.bones)) == ("marker_mean", 0)
    assert add_root(np.arange(5.0)[:, None] * [1, 1, 1], markers)[-1].tolist() == [2] * 3
    assert build_skeleton(["m1", "m2"], root="m2").joints == ["m1", "m2"]


def test_joints_are_matched_across_spellings():
    available = ["SpineBase", "HandTipLeft", "Anna:Head", "Ben:Head"]
    assert match_joints(["left_hand_tip", "spine_base", "head", "Ben:Head", "neck"], available) == [1, 0, 2, 3, None]
    assert match_joints(["head"], available) == [None]
    with pytest.raises(SettingsError, match="azure-kinect"):
        known_joints("kinetic")


@pytest.mark.parametrize(
    "markers",
    [
        "#SHO #ELB #WRA #FWT #KNE #ANK #TOE #THI #HEE #FIN",
        "#.Acromium #.Elbow #.Wrist.Lat #.ASIS #.Shank.Upper #.Heel #.Toe.Tip #.Thigh.Rear #.Calc #.Wrist.Med",
        "#_SAJ #_HLE #_RSP #_IAS #_FLE #_FAL #_FM2 #_TH1 #_FCC #_HM5",
        "#ShoulderTop #ElbowOut #WristOut Waist#Front #KneeOut #AnkleOut #ToeTip #Thigh #Heel #HandOut",
    ],
)
def test_markers_on_joints_are_landmarks_and_carry_the_others(markers):
    left, right = (markers.replace("#", side).split() for side in "LR")
    skeleton = Skeleton(joints=left + right, parents=[-1] * 20, root=None)
    assert [joint for name, joint in find_landmarks(skeleton).items() if name.startswith("left")] == left[:7]
    assert with_carriers(skeleton).parents == [*[-1] * 7, 3, 5, 2, *[-1] * 7, 13, 15, 12]


def test_a_last_word_that_all_joints_share_is_ignored():
    joints = known_joints("mixamo")
    landmarks = find_landmarks(build_skeleton([f"{joint}_joint" for joint in joints]))
    assert landmarks == {name: f"{joint}_joint" for name, joint in find_landmarks(build_skeleton(joints)).items()}
