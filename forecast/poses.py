"""Checking the poses that a caller hands over, and bringing them to the model's joints."""

from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError
from posecast.pipeline.datasets import DESCRIBED, Dataset, load_dataset
from posecast.train.run import Run

ADULT_BONES_MM = 4000  # for a run that does not say
SIZE_TOLERANCE = 5  # a factor: a child is within it, and centimetres are not


class Body:
    """Poses may have the dataset's recorded joints, or only the model's."""

    def __init__(self, run: Run) -> None:
        self.dataset = dataset_of(run)
        self._skeleton, recorded = run.skeleton, self.dataset.recorded
        self._kept = np.array([recorded.index(joint) for joint in run.skeleton.joints])
        self._counts = list(dict.fromkeys([len(self._kept), len(recorded.joints)]))
        self._bones_mm = run.bones_mm or (None if run.dataset in DESCRIBED else ADULT_BONES_MM)

    def read(self, poses: Any, what: str, shapes: list[tuple[int | None, ...]]) -> Array:
        """As float32, if the axes before (joints, 3) are like one of `shapes`, where None is any length."""
        try:
            array = (
                np.array(poses, np.float32) if not hasattr(poses, "detach") else poses.detach().cpu().float().numpy()
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must be an array of numbers: {error}") from None
        for shape in ((*leading, count, 3) for leading in shapes for count in self._counts):
            if len(shape) == array.ndim and all(a in (None, b) for a, b in zip(shape, array.shape, strict=True)):
                return array
        joints = " or ".join(map(str, self._counts))
        wanted = " or ".join("(" + "".join(f"{n or 'batch'}, " for n in shape) + "joints, 3)" for shape in shapes)
        raise InputError(f"{what} must have the shape {wanted} with {joints} joints, not {array.shape}")

    def keep(self, poses: Array) -> Array:
        return poses if poses.shape[-2] == len(self._kept) else poses.take(self._kept, axis=-2)

    def lost(self, kept: Array) -> Array:
        """For each joint, whether it is not finite or at (0, 0, 0), as trackers write it. The root may be there."""
        zero: Any = ~kept.any(axis=-1)
        if self._skeleton.root and zero.any():
            root = self._skeleton.root_index
            zero[..., root] = zero.all(axis=-1)
        return zero | ~np.isfinite(kept).all(axis=-1)

    def require_tracked(self, kept: Array) -> None:
        """`kept` is (windows, frames, joints, 3)."""
        if (lost := self.lost(kept)).any():
            window, frame, joint = np.argwhere(lost)[0]
            raise InputError(
                f"{self._skeleton.joints[joint]} is missing (NaN or zero) in frame {frame} of window {window}; "
                "`stream()` waits out gaps in tracking"
            )

    def require_millimetres(self, kept: Array) -> None:
        """`kept` is (poses, joints, 3)."""
        if self._bones_mm:
            sizes = self._skeleton.bone_lengths(kept).sum(axis=-1) / self._bones_mm
            if (wrong := sizes[(sizes < 1 / SIZE_TOLERANCE) | (sizes > SIZE_TOLERANCE)]).size:
                hint = {-3: "metres: multiply by 1000", -1: "centimetres: multiply by 10"}
                looks = hint.get(round(np.log10(max(wrong[0], 1e-9))), "another unit")
                raise InputError(
                    f"positions must be in millimetres, and these look like {looks} (the bones add up to "
                    f"{wrong[0] * self._bones_mm:.4g}, and to {self._bones_mm:.0f} in the training data)"
                )

    def anchors(self, poses: Array) -> Array:
        """What to subtract from each of (windows, frames, joints, 3), for a model that knows no travel.

        Its training poses all have their top joint at zero. Any other model centres its windows itself.
        """
        top = self.dataset.recorded.parents.index(-1)
        if not self._skeleton.root and poses.shape[-2] > len(self._kept):
            if not np.isfinite(poses[:, :, top]).all():
                raise InputError(f"{self.dataset.recorded.joints[top]} is missing in some frame")
            return poses[:, :, top, None]
        farthest = (self._bones_mm or np.inf) / 12  # of the nearest joint; the spine is at a sixteenth
        if not self._skeleton.root and (np.linalg.norm(poses, axis=-1).min(axis=-1) > farthest).any():
            raise InputError(
                f"this model's joints must be given relative to the {self.dataset.recorded.joints[top]}, which is "
                f"not among them; or give all {self._counts[-1]} joints, anywhere"
            )
        return np.zeros((len(poses), 1, 1, 1), np.float32)


def dataset_of(run: Run) -> Dataset:
    """A run of format 1 holds no description of a user's recordings, so its skeleton stands in."""
    skeleton = run.skeleton
    own = {"joints": skeleton.joints, "parents": skeleton.parents, "root": skeleton.root, "fps": run.fps, "units": "mm"}
    return load_dataset(run.dataset, run.description or own)
