"""posecast's own forecaster.

Each joint is one vector, made from its own recent motion by weights that all joints share, so every window
teaches them once for each joint. Blocks refine these vectors, and let the joints hear of each other through a
narrow, heavily dropped layer. A joint's future is a few smooth curves: a learned part, plus its own past steps
under weights that the network chooses. That second part follows any size and direction of movement unaided.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ...cache import Skeleton
from ..settings import TrainSettings
from .mirror import Mirror, body_axes
from .model import Model, distances

WIDTH, BLOCKS, CURVES = 64, 4, 10
SAID, HEARD = 16, 384  # features that each joint tells the others, and that they are mixed in
RECENT, STRIDE = 11, 4  # of the frames before the last, it reads all recent ones and every fourth older one
POSE_MM = 100
OFFSET_MM, STEP_MM, BEND_MM = 10, 2.5, 1  # up to about these sizes an input is linear, and beyond them logarithmic
IMAGE_WIDTH, IMAGE_DROPPED = 32, 0.3


class Block(nn.Module):
    """(batch, joints, width), in and out."""

    def __init__(self, joints: int, width: int, dropout: float) -> None:
        super().__init__()
        said = min(SAID, max(2 * HEARD // joints, 1))
        self.between = nn.Sequential(
            *(nn.LayerNorm(width), nn.Linear(width, said), nn.Flatten()),
            *(nn.Linear(joints * said, HEARD), nn.GELU(), nn.Dropout(dropout), nn.Linear(HEARD, joints * said)),
            *(nn.Unflatten(1, (joints, said)), nn.Linear(said, width)),
        )
        self.within = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, h: Tensor) -> Tensor:
        h = h + self.between(h)
        return h + self.within(h)


class Fusion(nn.Module):
    """What the image adds to every joint's vector: nothing at first, and nothing for a row of NaN."""

    def __init__(self, image_size: int, width: int) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.BatchNorm1d(image_size, affine=False),
            nn.Linear(image_size, IMAGE_WIDTH),
            nn.Tanh(),
            _zero(IMAGE_WIDTH, width),
        )

    def forward(self, image: Tensor) -> Tensor:
        absent = image[:, :1].isnan()
        added = self.read(image.masked_fill(absent, 0))
        if self.training:
            absent = absent | (torch.rand_like(image[:, :1]) < IMAGE_DROPPED)
        return added.masked_fill(absent, 0)[:, None]


class JointMixer(Model):
    options = ("width", "blocks", "coefficients", "fuse_images")
    batch_size = 256
    decoupled_decay = True
    frames: Tensor
    curves: Tensor
    horizon_weights: Tensor
    mean_pose: Tensor

    def __init__(self, settings: TrainSettings, skeleton: Skeleton, image_size: int = 0) -> None:
        super().__init__(settings, skeleton)
        joints, width = len(skeleton.joints), settings.width or WIDTH
        ages = [age for age in range(self.observed) if age <= RECENT or (age - RECENT) % STRIDE == 0]
        ahead = torch.arange(1, self.future + 1) / self.future
        order = torch.arange(min(settings.coefficients or CURVES, self.future))
        curves = torch.sin(math.pi * ahead[:, None] * (order + 0.5)) / (1 + order)  # all start from the last pose
        self.register_buffer("frames", self.observed - 1 - torch.tensor(ages[::-1]), persistent=False)
        self.register_buffer("curves", curves, persistent=False)
        self.register_buffer("horizon_weights", (1 / ahead) / (1 / ahead).mean(), persistent=False)
        self.register_buffer("mean_pose", torch.zeros(joints, 3))
        self.mirror = Mirror(skeleton) if skeleton.pairs and "mirror" in settings.augmentations else None

        self.entry = nn.Linear(3 + 9 * (len(ages) - 1), width)
        self.identity = nn.Parameter(0.3 * torch.randn(joints, width))
        self.blocks = nn.Sequential(*(Block(joints, width, settings.dropout) for _ in range(settings.blocks or BLOCKS)))
        self.norm, self.exit = nn.LayerNorm(width), _zero(width, len(order) * (3 + len(ages) - 1))
        self.fusion = Fusion(image_size, width) if settings.fuse_images else None

    @staticmethod
    def defaults(dataset: str) -> dict[str, Any]:
        recipe = {"schedule": "cycle", "learning_rate": 5e-3, "weight_decay": 0.05, "dropout": 0.3, "average": 0.1}
        if dataset == "h36m":
            return recipe | {"augment": "mirror+turn+resize+tempo+reverse", "observed": 50, "epochs": 30}
        return recipe | {"augment": "mirror+turn+resize+stretch+tempo", "epochs": 30}

    def calibrate(self, batches: Iterable[Tensor]) -> None:
        poses = torch.cat([batch[:, self.observed - 1].clone() for batch in batches])
        self.mean_pose.copy_(poses.mean(dim=0))
        if self.mirror:
            self.mirror.set_axis(body_axes(self.skeleton, poses)[1])

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        """Once trained, it averages its forecast with the mirror image of that for the mirror image."""
        context = self.fusion(image) if self.fusion and image is not None else None
        observed = observed.index_select(1, self.frames)
        if self.training or not self.mirror:
            return self.forecast(observed, context)
        both = self.forecast(
            torch.cat([observed, self.mirror(observed)]), None if context is None else context.repeat(2, 1, 1)
        )
        plain, mirrored = both.unflatten(0, (2, -1))
        return (plain + self.mirror(mirrored)) / 2

    def forecast(self, observed: Tensor, context: Tensor | None) -> Tensor:
        past = observed.transpose(1, 2).contiguous()  # (batch, joints, frames, 3)
        steps = past[:, :, 1:] - past[:, :, :-1]
        bends = steps - torch.cat([steps[:, :, :1], steps[:, :, :-1]], dim=2)
        motion = torch.cat([(past[:, :, :-1] - past[:, :, -1:]) / OFFSET_MM, steps / STEP_MM, bends / BEND_MM], dim=2)
        pose = (past[:, :, -1] - self.mean_pose) / POSE_MM
        h = self.entry(torch.cat([0.7 * _compress(motion.flatten(2)), pose], dim=2)) + self.identity
        h = self.blocks(h if context is None else h + context)

        weights = self.exit(self.norm(h)).unflatten(2, (self.curves.shape[1], -1))  # (batch, joints, curves, 3 + steps)
        sizes = POSE_MM * weights[..., :3] + weights[..., 3:] @ steps
        moves = self.curves @ sizes.transpose(1, 2).flatten(2)
        return observed[:, -1:] + moves.unflatten(2, (-1, 3))

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Near horizons weigh more, or their small errors would be lost beside the far ones."""
        observed, truth = poses[:, : self.observed], poses[:, self.observed :]
        errors = distances(forecast := self(observed, image), truth)
        if self.fusion and not self.training:  # the weights that are kept must serve without the image too
            errors = (errors + distances(self(observed), truth)) / 2
        return (errors * self.horizon_weights[:, None]).mean(), forecast


def _compress(x: Tensor) -> Tensor:
    """asinh, which torch computes one number at a time on a CPU."""
    return x.sign() * (x.abs() + (x * x + 1).sqrt()).log()


def _zero(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    for weights in linear.parameters():
        nn.init.zeros_(weights)
    return linear
