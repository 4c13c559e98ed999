"""posecast's own forecaster.

Each joint is one vector, made from its own recent motion by weights that all joints share, so every window
trains them once for each joint. Residual blocks refine these vectors, and mix the joints through a bottleneck.
A joint's future is a sum of a few smooth basis functions. The coefficient of each is a learned part, plus past steps
under weights that the network chooses; that second part follows any speed and direction without being trained to.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.motion.axes import across_axis

from .layers.mirror import Mirror
from .model import DataSpec, Model, Values, distances

BOTTLENECK, HIDDEN = 8, 256  # features that each joint gives to the mixing layer, and that layer's width
RECENT, STRIDE = 11, 8  # of the frames before the last, it reads all recent ones and every eighth older one
SHARED = 4  # each joint also gets this many linear mixtures of that many last steps of all joints
MAX_SHARING = 64  # joints; those mixtures grow with the square
POSE_MM = 100
OFFSET_MM, STEP_MM = 8, 2  # up to about these sizes an input is linear, and beyond them logarithmic
IMAGE_WIDTH, IMAGE_DROPOUT = 32, 0.1

RECIPE: dict[str, Any] = {
    "epochs": 40,
    "schedule": "cycle",
    "learning_rate": 5e-3,
    "weight_decay": 0.15,
    "average": 0.1,
    "augment": "mirror+turn+resize+tempo+stretch",
}
# Human3.6M has long takes with little noise, and the same bones throughout.
H36M_RECIPE = RECIPE | {
    "observed": 50,
    "epochs": 10,
    "learning_rate": 4e-3,
    "weight_decay": 0.05,
    "augment": "mirror+turn+resize+tempo+reverse",
    "width": 96,
    "dropout": 0.2,
    "nearness": 1.4,
}


class Block(nn.Module):
    """Takes and returns (batch, joints, width)."""

    def __init__(self, joints: int, width: int, dropout: float) -> None:
        super().__init__()
        narrow = min(BOTTLENECK, max(4 * HIDDEN // joints, 1))
        self.between = nn.Sequential(
            *(nn.LayerNorm(width), nn.Linear(width, narrow), nn.Flatten()),
            *(nn.Linear(joints * narrow, HIDDEN), nn.GELU(), nn.Dropout(dropout), nn.Linear(HIDDEN, joints * narrow)),
            *(nn.Unflatten(1, (joints, narrow)), nn.Linear(narrow, width)),
        )
        self.within = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, h: Tensor) -> Tensor:
        h = h + self.between(h)
        return h + self.within(h)


class Fusion(nn.Module):
    """Gives what the image adds to every joint's vector: nothing at first, and nothing for a row of NaN."""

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
            absent = absent | (torch.rand_like(image[:, :1]) < IMAGE_DROPOUT)
        return added.masked_fill(absent, 0)[:, None]


class JointMixer(Model):
    name = "joint-mixer"
    batch_size = 128
    fuses_images = True
    training_options = ("dropout", "nearness")
    frames: Tensor
    basis: Tensor
    horizon_weights: Tensor
    mean_pose: Tensor
    whitening: Tensor

    @dataclass(frozen=True, kw_only=True)
    class Options:
        width: int = 64
        blocks: int = 3
        coefficients: int = 10  # the most basis functions
        dropout: float = 0.3
        nearness: float = 1.0  # the loss weighs frame k by 1 / k to this power
        mirror: bool = True  # whether a forecast is averaged with that of the mirror image

    def __init__(self, data: DataSpec, options: Options) -> None:
        super().__init__(data, options)
        skeleton, self.up = data.skeleton, data.up
        joints, width = len(skeleton.joints), options.width
        ages = [age for age in range(self.observed) if age <= RECENT or (age - RECENT) % STRIDE == 0]
        steps, weights = len(ages) - 1, torch.arange(1.0, self.future + 1) ** -options.nearness
        basis = _basis(self.future, options.coefficients)
        self.register_buffer("frames", self.observed - 1 - torch.tensor(ages[::-1]), persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("horizon_weights", weights / weights.mean(), persistent=False)
        self.register_buffer("mean_pose", torch.zeros(joints, 3))
        self.register_buffer("whitening", torch.eye(steps))
        self.mirror = Mirror(skeleton) if skeleton.pairs and options.mirror else None

        shares = steps >= SHARED and joints <= MAX_SHARING
        self.share = nn.Linear(SHARED * self.nodes, SHARED * self.nodes, bias=False) if shares else None
        self.entry = nn.Linear(3 * (1 + 2 * steps + SHARED * shares), width)
        self.identity = nn.Parameter(0.3 * torch.randn(joints, width))
        self.blocks = nn.Sequential(*(Block(joints, width, options.dropout) for _ in range(options.blocks)))
        self.norm = nn.LayerNorm(width)
        self.exit_sizes = _zero(width, basis.shape[1] * 3)
        self.exit_weights = _zero(width, basis.shape[1] * (steps + SHARED * shares)) if steps else None
        self.fusion = Fusion(data.image_size, width) if data.image_size else None

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        recipe = H36M_RECIPE if traits.published_recipes else RECIPE
        return recipe | {"mirror": "mirror" in str(given.get("augment", recipe["augment"]))}

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.adamw_groups([module.weight for module in self.modules() if isinstance(module, nn.Linear)])

    def initialise(self, batches: Iterable[Tensor]) -> None:
        """Find the mean pose, the mirror's axis, and the whitening of the past steps, which are nearly alike."""
        identity = torch.eye(len(self.whitening), dtype=torch.float64, device=self.whitening.device)
        products, last_poses = torch.zeros_like(identity), []  # summed in float32, smooth data would lose their rank
        for batch in batches:
            observed = batch[::8].index_select(1, self.frames)
            last_poses.append(observed[:, -1].clone())
            steps = observed.diff(dim=1).flip(1).movedim(1, -1).flatten(0, 2).double()  # the latest first
            steps /= steps.norm(dim=1, keepdim=True) + 10  # or a few tracking faults would decide
            products += steps.T @ steps
        poses = torch.cat(last_poses)
        self.mean_pose.copy_(poses.mean(dim=0))
        if self.mirror:
            self.mirror.set_axis(across_axis(poses.cpu().numpy(), self.skeleton, self.up) or 0)
        if len(identity):
            covariance = products / products[0, 0].clamp(min=1e-9) + 1e-3 * identity
            self.whitening.copy_(torch.linalg.cholesky(covariance).inverse().flip(0, 1))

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
        def by_joint(frames: Tensor) -> Tensor:
            """Map (batch, frames, nodes) to (batch, joints, frames, 3)."""
            return frames.unflatten(2, (self.nodes // 3, 3)).transpose(1, 2)

        past = observed.flatten(2)
        steps = self.whitening @ (past[:, 1:] - past[:, :-1])
        if self.share:
            steps = torch.cat([steps, self.share(steps[:, -SHARED:].flatten(1)).unflatten(1, (SHARED, -1))], dim=1)
        motion = torch.cat([(past[:, :-1] - past[:, -1:]) / OFFSET_MM, steps / STEP_MM], dim=1)
        pose = (past[:, -1:] - self.mean_pose.flatten()) / POSE_MM
        h = self.entry(by_joint(torch.cat([0.7 * _compress(motion), pose], dim=1)).flatten(2)) + self.identity
        h = self.norm(self.blocks(h if context is None else h + context))

        count = self.basis.shape[1]
        sizes = POSE_MM * self.exit_sizes(h).unflatten(2, (count, 3))  # (batch, joints, coefficients, 3)
        if self.exit_weights:
            sizes = sizes + self.exit_weights(h).unflatten(2, (count, -1)) @ by_joint(steps)
        return observed[:, -1:] + (self.basis @ sizes.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3))

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Near horizons weigh more, or their small errors would be lost beside the far ones."""
        forecast = self(poses[:, : self.observed], image)
        return (distances(forecast, poses[:, self.observed :]) * self.horizon_weights[:, None]).mean(), forecast


def _basis(future: int, most: int) -> Tensor:
    """Return (future, functions): displacements from the last pose. Each moves around one time, densest at first."""
    times = np.unique(np.geomspace(1, future, most).round())
    speeds = [np.interp(np.arange(1, future + 1), times, peak) for peak in np.eye(len(times))]
    return 0.15 * torch.tensor(np.stack(speeds, axis=1), dtype=torch.float32).cumsum(dim=0)


def _compress(x: Tensor) -> Tensor:
    """Return asinh, which torch computes one number at a time on a CPU."""
    size = x.abs()
    return x.sign() * (size + (size * size + 1).sqrt()).log()


def _zero(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    for weights in linear.parameters():
        nn.init.zeros_(weights)
    return linear
