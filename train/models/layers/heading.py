"""The body's own coordinates, in which a forecast does not depend on its place, heading, size or handedness."""

import torch
from torch import Tensor, nn

from posecast.motion.landmarks import LANDMARKS, SIDES
from posecast.train.models.rig import HEADING_PARTS, SEGMENTS_MM, TORSO

# Each direction is a weighted sum of vectors between landmarks. A vector is skipped if the skeleton lacks either end.
FALLBACK = 1e-4  # a weight that counts only in a skeleton with neither shoulders nor hips
ACROSS = {(f"left_{part}", f"right_{part}"): 1 if part in TORSO else FALLBACK for part in HEADING_PARTS}
CENTRE = {f"{side}_{part}": 1 for side in SIDES for part in TORSO} | {"pelvis": 2 * FALLBACK, "head": FALLBACK}
# Toes, knees, forearms and the face point forwards, whichever handedness the tracker's axes have.
_FORWARD_PARTS = {("toe", "ankle"): 2, ("knee", "hip"): 0.5, ("knee", "ankle"): 0.5, ("wrist", "elbow"): 1}
FORWARD = {(f"{side}_{a}", f"{side}_{b}"): weight for side in SIDES for (a, b), weight in _FORWARD_PARTS.items()}
FORWARD |= {("head", "neck"): 1}


class BodyFrame(nn.Module):
    """The body frame has its origin in the torso, x to the left, y up and z forwards, scaled to an adult's size."""

    differences: Tensor
    weights: Tensor
    torso: Tensor

    def __init__(self) -> None:
        super().__init__()
        tables, row = (SEGMENTS_MM, ACROSS, FORWARD), dict(zip(LANDMARKS, torch.eye(len(LANDMARKS)), strict=True))
        self.counts = [len(table) for table in tables]
        buffers = {
            "differences": torch.stack([row[a] - row[b] for table in tables for a, b in table]),
            "weights": torch.tensor([float(weight) for table in tables for weight in table.values()]),
            "torso": torch.tensor([float(CENTRE.get(name, 0)) for name in LANDMARKS]),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, pose: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the origin (batch, 1, 3), and the matrices (batch, 3, 3) into and out of the body frame.

        `pose` is (batch, landmarks, 3) with y up, and `present` (batch, landmarks) is 1 or 0.
        """
        usable = (present @ self.differences.abs().T > 1.5).float()
        segments, across, forward = ((self.differences @ pose) * usable[..., None]).split(self.counts, dim=1)
        adult_mm, across_weights, forward_weights = self.weights.split(self.counts)
        size = (segments.norm(dim=2).sum(dim=1) + 1) / (usable[:, : self.counts[0]] @ adult_mm + 1)
        across, forward = across_weights @ across, forward_weights @ forward

        x, z = across[:, 0] + 1e-3, across[:, 2]  # someone who lies on their side has no heading
        length = (x * x + z * z).sqrt()
        x, z, zero = x / length, z / length, torch.zeros_like(x)
        handedness = torch.where(forward[:, 2] * x < forward[:, 0] * z, -1.0, 1.0)
        rows = [x, zero, -z * handedness, zero, zero + 1, zero, z, zero, x * handedness]
        turn, size = torch.stack(rows, dim=1).view(-1, 3, 3), size[:, None, None]
        torso = (present * self.torso)[:, None]
        return torso @ pose / torso.sum(dim=2, keepdim=True).clamp(min=1e-9), turn / size, turn.mT * size
