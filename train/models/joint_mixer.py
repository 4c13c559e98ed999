"""posecast's own forecaster.

Each joint is one vector, made from its own recent motion by weights that all joints share, so every window
teaches them once for each joint. Blocks refine these vectors, and let the joints hear of each other through a
narrow layer. A joint's future is a sum of a few smooth curves. The size of each is a learned part, plus past steps
under weights that the network chooses; that second part follows any speed and direction without being taught.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton
from posecast.train.settings import TrainSettings

from .layers.mirror import Mirror, body_axes
from .model import Model, distances

WIDTH, BLOCKS, CURVES = 64, 3, 10
SAID, HEARD = 8, 256  # features that each joint tells the others, and that they are mixed in
RECENT, STRIDE = 11, 8  # of the frames before the last, it reads all recent ones and every eighth older one
SHARED = 4  # each joint also gets this many linear mixtures of that many last steps of all joints
MAX_SHARING = 64  # joints; those mixtures grow with the square
POSE_MM = 100
OFFSET_MM, STEP_MM = 8, 2  # up to about these sizes an input is linear, and beyond them logarithmic
IMAGE_WIDTH, IMAGE_DROPPED = 32, 0.1


class Block(nn.Module):
    """(batch, joints, width), in and out."""

    def __init__(self, joints: int, width: int, dropout: float) -> None:
        super().__init__()
        said = min(SAID, max(4 * HEARD // joints, 1))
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
    options = ("width", "blocks", "coefficients", "fuse_images", "nearness")
    decoupled_decay = True
    frames: Tensor
    curves: Tensor
    horizon_weights: Tensor
    mean_pose: Tensor
    whitening: Tensor

    def __init__(self, settings: TrainSettings, skeleton: Skeleton, image_size: int = 0) -> None:
        super().__init__(settings, skeleton)
        joints, width = len(skeleton.joints), settings.width or WIDTH
        ages = [age for age in range(self.observed) if age <= RECENT or (age - RECENT) % STRIDE == 0]
        steps, nearness = len(ages) - 1, torch.arange(1.0, self.future + 1) ** -settings.nearness
        curves = _curves(self.future, settings.coefficients or CURVES)
        self.register_buffer("frames", self.observed - 1 - torch.tensor(ages[::-1]), persistent=False)
        self.register_buffer("curves", curves, persistent=False)
        self.register_buffer("horizon_weights", nearness / nearness.mean(), persistent=False)
        self.register_buffer("mean_pose", torch.zeros(joints, 3))
        self.register_buffer("whitening", torch.eye(steps))
        self.mirror = Mirror(skeleton) if skeleton.pairs and "mirror" in settings.augmentations else None

        shares = steps >= SHARED and joints <= MAX_SHARING
        self.share = nn.Linear(SHARED * self.nodes, SHARED * self.nodes, bias=False) if shares else None
        self.entry = nn.Linear(3 * (1 + 2 * steps + SHARED * shares), width)
        self.identity = nn.Parameter(0.3 * torch.randn(joints, width))
        self.blocks = nn.Sequential(*(Block(joints, width, settings.dropout) for _ in range(settings.blocks or BLOCKS)))
        self.norm = nn.LayerNorm(width)
        self.exit_sizes = _zero(width, curves.shape[1] * 3)
        self.exit_weights = _zero(width, curves.shape[1] * (steps + SHARED * shares)) if steps else None
        self.fusion = Fusion(image_size, width) if settings.fuse_images else None

    def calibrate(self, batches: Iterable[Tensor]) -> None:
        """Neighbouring steps are nearly alike, so each is replaced by what the later ones do not tell of it."""
        observed = torch.cat([batch[::8].index_select(1, self.frames) for batch in batches])
        self.mean_pose.copy_(observed[:, -1].mean(dim=0))
        if self.mirror:
            self.mirror.set_axis(body_axes(self.skeleton, observed[:, -1])[1])
        if len(self.whitening):
            steps = observed.diff(dim=1).flip(1).movedim(1, -1).flatten(0, 2)  # the latest first
            steps /= steps.norm(dim=1, keepdim=True) + 10  # or a few tracking faults would decide
            products = (steps.T @ steps).double()
            products = products / products[0, 0].clamp(min=1e-9) + 1e-3 * self.whitening
            self.whitening.copy_(torch.linalg.cholesky(products).inverse().flip(0, 1))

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
            """(batch, frames, nodes) to (batch, joints, frames, 3)."""
            return frames.unflatten(2, (self.nodes // 3, 3)).transpose(1, 2)

        past = observed.flatten(2)
        steps = self.whitening @ (past[:, 1:] - past[:, :-1])
        if self.share:
            steps = torch.cat([steps, self.share(steps[:, -SHARED:].flatten(1)).unflatten(1, (SHARED, -1))], dim=1)
        motion = torch.cat([(past[:, :-1] - past[:, -1:]) / OFFSET_MM, steps / STEP_MM], dim=1)
        pose = (past[:, -1:] - self.mean_pose.flatten()) / POSE_MM
        h = self.entry(by_joint(torch.cat([0.7 * _compress(motion), pose], dim=1)).flatten(2)) + self.identity
        h = self.norm(self.blocks(h if context is None else h + context))

        curves = self.curves.shape[1]
        sizes = POSE_MM * self.exit_sizes(h).unflatten(2, (curves, 3))  # (batch, joints, curves, 3)
        if self.exit_weights:
            sizes = sizes + self.exit_weights(h).unflatten(2, (curves, -1)) @ by_joint(steps)
        return observed[:, -1:] + (self.curves @ sizes.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3))

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Near horizons weigh more, or their small errors would be lost beside the far ones."""
        forecast = self(poses[:, : self.observed], image)
        return (distances(forecast, poses[:, self.observed :]) * self.horizon_weights[:, None]).mean(), forecast


def _curves(future: int, most: int) -> Tensor:
    """(future, curves): ways from the last pose. Each moves only about one time, and those are dense at first."""
    times = np.unique(np.geomspace(1, future, most).round())
    speeds = [np.interp(np.arange(1, future + 1), times, peak) for peak in np.eye(len(times))]
    return 0.15 * torch.tensor(np.stack(speeds, axis=1), dtype=torch.float32).cumsum(dim=0)


def _compress(x: Tensor) -> Tensor:
    """asinh, which torch computes one number at a time on a CPU."""
    size = x.abs()
    return x.sign() * (size + (size * size + 1).sqrt()).log()


def _zero(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    for weights in linear.parameters():
        nn.init.zeros_(weights)
    return linear
