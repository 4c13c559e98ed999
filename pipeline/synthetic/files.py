"""Writing the skeleton files of NTU RGB+D."""

from collections.abc import Mapping

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.datasets import kinect

# Depth pixels and orientations, which posecast does not read, are constants with as many digits as real values.
_JOINT = "%.7g %.7g %.7g 277.4191 191.8218 %.7g %.7g -0.2059419 0.05349901 0.9692109 -0.1239193 2"


def skeleton_text(bodies: Mapping[int, Array]) -> bytes:
    """Return a `.skeleton` file for (frames, 25, 3) metres by body ID. NaN marks a missing joint or an absent body."""
    frames = len(next(iter(bodies.values())))
    numbers = {body: np.concatenate([p, kinect.project(p * 1000)], axis=-1) for body, p in bodies.items()}
    lines = [str(frames)]
    for frame in range(frames):
        present = {body: rows[frame] for body, rows in numbers.items() if not np.isnan(rows[frame]).all()}
        lines.append(str(len(present)))
        for body, joints in present.items():
            lines += [f"{body} 0 1 1 1 1 0 0.02764709 0.05745083 2", str(len(joints))]
            lines += [_JOINT % tuple(j) if j[0] == j[0] else "0 0 0 NaN NaN NaN NaN 0 0 0 0 0" for j in joints.tolist()]
    return "\r\n".join([*lines, ""]).encode()
