"""Joint groups that the built-in skeletons share."""

# MSR-GCN's 7 and 4 coarse joints, made from the 12 that each skeleton defines.
COARSEST = [
    {
        "right_leg": ["right_thigh", "right_shank"],
        "left_leg": ["left_thigh", "left_shank"],
        "trunk": ["torso", "head"],
        "left_upper_arm": ["left_shoulder", "left_elbow"],
        "left_forearm": ["left_elbow", "left_hand"],
        "right_upper_arm": ["right_shoulder", "right_elbow"],
        "right_forearm": ["right_elbow", "right_hand"],
    },
    {
        "right_side": ["right_leg", "trunk"],
        "left_side": ["left_leg", "trunk"],
        "left_arm": ["left_upper_arm", "left_forearm"],
        "right_arm": ["right_upper_arm", "right_forearm"],
    },
]
