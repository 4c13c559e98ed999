"""posecast's own forecaster.

Each joint is one vector, made from its own recent motion by weights that all joints share, so every window
trains them once for each joint. Residual blocks refine these vectors, and mix the joints through a bottleneck.
A joint's future is a sum of a few smooth basis functions. The coefficient of each is a learned part, plus past steps
under weights that the network chooses; that second part follows any speed and direction without being trained to.

With the option `landmarks` the same weights fit any human skeleton. Only the 17 landmarks are then mixed, in the
body's own frame, and every other joint is a follower: its offset from a landmark is what is read and forecast.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.core.errors import SettingsError
from posecast.motion.axes import across_axis
from posecast.motion.landmarks import LANDMARKS
from posecast.train.runtime.hardware import has_bfloat16, keep_freed_memory
from posecast.train.settings import TrainSettings

from .layers.graph import mix_nodes
from .layers.heading import BodyFrame
from .layers.kinematics import BoneLengths, Rotations
from .layers.mirror import Mirror
from .layers.mixing import Block, Fusion, Slots, zero_linear
from .model import DataSpec, Model, Values, distances
from .rig import FUTURE, OBSERVED, OTHER_SIDE, Rig, make_rig

RECENT, STRIDE = 11, 8  # the model reads the last frame, the RECENT before it, and every STRIDE-th older frame
SHARED = 4  # each joint also gets SHARED linear mixtures of the last SHARED frame-to-frame steps of all slots
MAX_SHARING = 64  # with more slots the mixtures are left out, since their weights grow quadratically
BONE_STEPS, BONE_MM = 3, 10  # `bones` adds the last steps of a joint's bone, and its direction at this length
POSE_MM = 100
OFFSET_MM, STEP_MM = 8, 2  # up to about these sizes an input is linear, and beyond them logarithmic

RECIPE: dict[str, Any] = {
    "epochs": 14,
    "schedule": "cycle",
    "learning_rate": 8e-3,
    "muon": 1.0,
    "weight_decay": 0.6,
    "average": 0.1,
    "augment": "mirror+turn+resize+tempo+stretch",
}
# Human3.6M has long takes with little noise, the same bones throughout, and hips that never turn.
H36M_RECIPE = RECIPE | {
    "observed": 50,
    "epochs": 13,
    "weight_decay": 0.3,
    "augment": "mirror+resize+tempo+reverse",
    "width": 128,
    "blocks": 5,
    "bottleneck": 12,
    "nearness": 1.6,
    "bones": True,
    "adjacency": True,
    "swiglu": True,
    "rotations": True,
    "bone_lengths": True,
}
FINE_TUNING_RECIPE = RECIPE | {"epochs": 5, "learning_rate": 1.5e-3, "muon": 0.0, "weight_decay": 0.05}


class JointMixer(Model):
    name = "joint-mixer"
    fuses_images = True
    training_options = ("dropout", "nearness")
    frames: Tensor
    basis: Tensor
    horizon_weights: Tensor
    mean_pose: Tensor
    whitening: Tensor
    to_bones: Tensor

    @dataclass(frozen=True, kw_only=True)
    class Options:
        width: int = 64
        blocks: int = 3
        bottleneck: int = 8  # the features that each joint gives to the mixing layer
        hidden: int = 256  # the width of that layer
        coefficients: int = 10  # the maximum number of basis functions
        dropout: float = 0.3
        nearness: float = 1.0  # the loss weighs frame k by 1 / k to this power
        mirror: bool = True  # whether a forecast is averaged with that of the mirror image
        landmarks: bool = False  # whether the weights are indexed by landmark, and not by joint
        bones: bool = False  # whether a joint also reads the direction and the motion of the bone that ends in it
        adjacency: bool = False  # whether joints also exchange whole vectors, through a learned matrix
        swiglu: bool = False  # whether each joint's own layers have a gated activation
        rotations: bool = False  # whether past and future motion are also expressed as rotations
        bone_lengths: bool = False  # whether a last step corrects the lengths of the forecast's bones

        def __post_init__(self) -> None:
            for option in ("bones", "adjacency", "rotations", "bone_lengths") if self.landmarks else ():
                if getattr(self, option):
                    raise SettingsError(f"the option landmarks needs {option}=false")

    def __init__(self, data: DataSpec, options: Options) -> None:
        super().__init__(data, options)
        skeleton, width, self.up, self.options = data.skeleton, options.width, data.up, options
        observed, future = (OBSERVED, FUTURE) if options.landmarks else (self.observed, self.future)
        slots = len(LANDMARKS if options.landmarks else skeleton.joints)
        ages = [age for age in range(observed) if age <= RECENT or (age - RECENT) % STRIDE == 0]
        steps, weights = len(ages) - 1, torch.arange(1.0, self.future + 1) ** -options.nearness
        basis = _basis(future, options.coefficients)
        self.register_buffer("frames", observed - 1 - torch.tensor(ages[::-1]), persistent=False)
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("horizon_weights", weights / weights.mean(), persistent=False)
        self.register_buffer("mean_pose", torch.zeros(slots, 3))
        self.register_buffer("whitening", torch.eye(steps))
        self.mirror = Mirror(skeleton) if skeleton.pairs and options.mirror and not options.landmarks else None

        shared = SHARED if steps >= SHARED and slots <= MAX_SHARING else 0
        self.share = nn.Linear(shared * slots * 3, shared * slots * 3, bias=False) if shared else None
        self.register_buffer("to_bones", torch.from_numpy(skeleton.bone_matrix), persistent=False)
        extra = shared + (min(steps, BONE_STEPS) + 1 if options.bones else 0)  # vectors beside a joint's own steps
        self.rotations = Rotations(skeleton, width, basis.shape[1]) if options.rotations else None
        self.bone_lengths = BoneLengths(skeleton, future) if options.bone_lengths else None
        extra += min(steps, SHARED) if options.rotations else 0
        self.entry = nn.Linear(3 * (1 + 2 * steps + extra), width)
        self.identity = nn.Parameter(0.3 * torch.randn(slots, width))
        shape = (slots, width, options.bottleneck, options.hidden, options.dropout, options.adjacency, options.swiglu)
        self.blocks = nn.ModuleList(Block(*shape) for _ in range(options.blocks))
        self.norm = nn.LayerNorm(width)
        self.exit_sizes = zero_linear(width, basis.shape[1] * 3)
        self.exit_weights = zero_linear(width, basis.shape[1] * (steps + extra)) if steps else None
        self.fusion = Fusion(data.image_size, width) if data.image_size else None
        self.trains_in_bfloat16 = False
        if options.landmarks:
            self.body_frame, self.follower = BodyFrame(), nn.Parameter(0.3 * torch.randn(width))
            self.register_buffer("other_side", torch.tensor(OTHER_SIDE), persistent=False)
            self.register_buffer("reflection", torch.tensor([-1.0, 1, 1]), persistent=False)
            rig = make_rig(skeleton, data.fps, data.up, self.observed, self.future)
            for name, matrix in rig._asdict().items():
                self.register_buffer(name, torch.tensor(matrix), persistent=False)

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        recipe = FINE_TUNING_RECIPE if given.get("init") else H36M_RECIPE if traits.published_recipes else RECIPE
        return recipe | {"mirror": "mirror" in str(given.get("augment", recipe["augment"]))}

    @classmethod
    def default_batch(cls, settings: TrainSettings) -> int:
        return 256 if settings.muon else 128  # Muon's update costs the same for any batch

    @property
    def rig(self) -> Rig[Tensor]:
        return Rig(*map(self.get_buffer, Rig._fields))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.adamw_groups([module.weight for module in self.modules() if isinstance(module, nn.Linear)])

    def hidden_layers(self) -> list[nn.Module]:
        return [self.entry, *(module for module in self.blocks.modules() if isinstance(module, nn.Linear))]

    def accelerate(self, device: torch.device, windows: int, precision: str) -> str:
        """Only the blocks use bfloat16, and only in training: positions and their steps need more digits."""
        self.trains_in_bfloat16 = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
        if device.type == "cpu":
            keep_freed_memory()
        return "bfloat16" if self.trains_in_bfloat16 else "float32"

    def initialise(self, batches: Iterable[Tensor]) -> None:
        """Find the mean pose, the mirror's axis, and the whitening of the past steps, which are highly correlated."""
        identity = torch.eye(len(self.whitening), dtype=torch.float64, device=self.whitening.device)
        products = torch.zeros_like(identity)  # float32 would make smooth data's covariance singular
        # Only sums outlive a batch: small tensors kept between its large ones would fragment the heap.
        pose_sum, count, votes = torch.zeros_like(self.mean_pose, dtype=torch.float64), 0, np.zeros(3)
        for batch in batches:
            observed = batch[::8, : self.observed]
            if self.options.landmarks:
                past = self._in_body_frame(observed, self.rig)[0]
                past = (self.rig.landmarks @ past.flatten(2)).unflatten(2, (-1, 3))
            else:
                past = observed.index_select(1, self.frames).transpose(1, 2)
            pose_sum += past[:, :, -1].sum(dim=0)
            count += len(past)
            if self.mirror:
                votes[across_axis(past[:, :, -1].cpu().numpy(), self.skeleton, self.up) or 0] += len(past)
            steps = past.diff(dim=2).flip(2).mT.flatten(0, 2).double()  # the latest first
            steps /= steps.norm(dim=1, keepdim=True) + 10  # so that a few tracking faults do not dominate
            products += steps.T @ steps
        self.mean_pose.copy_(pose_sum / count)
        if self.mirror:
            self.mirror.set_axis(int(votes.argmax()))
        if len(identity):
            covariance = products / products[0, 0].clamp(min=1e-9) + 1e-3 * identity
            self.whitening.copy_(torch.linalg.cholesky(covariance).inverse().flip(0, 1))

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        """Return the future poses. In eval mode, the option `mirror` averages over a left-right flip of the input."""
        context = self.fusion(image) if self.fusion and image is not None else None
        if self.options.landmarks:
            return self.forecast_with_rig(observed, self.rig, context)

        def forecast(poses: Tensor) -> Tensor:
            coefficients = self._coefficients(poses.transpose(1, 2).contiguous(), Slots(), context)
            future = poses[:, -1:] + _combine(self.basis, coefficients)
            return self.bone_lengths(poses[:, -1], future) if self.bone_lengths else future

        observed = observed.index_select(1, self.frames)
        if self.training or not self.mirror:
            return forecast(observed)
        context = None if context is None else context.repeat(2, 1, 1)
        plain, mirrored = forecast(torch.cat([observed, self.mirror(observed)])).unflatten(0, (2, -1))
        return (plain + self.mirror(mirrored)) / 2

    def forecast_with_rig(self, observed: Tensor, rig: Rig[Tensor], context: Tensor | None = None) -> Tensor:
        """Return the future poses for any skeleton. `rig` maps its joints to landmarks, and may differ by window.

        `context` is the image embedding that is added to every joint's vector.
        """
        past, outward = self._in_body_frame(observed, rig)
        landmarks, anchors = (matrix.expand(observed.shape[0], -1, -1) for matrix in (rig.landmarks, rig.anchors))
        if self.training or not self.options.mirror:
            coefficients = self._coefficients(past, Slots(landmarks, anchors), context)
        else:
            reflection, other_side = self.get_buffer("reflection"), self.get_buffer("other_side")
            slots = Slots(
                torch.cat([landmarks, landmarks.index_select(1, other_side)]),
                torch.cat([anchors, anchors.index_select(2, other_side)]),
            )
            context = None if context is None else context.repeat(2, 1, 1)
            both = self._coefficients(torch.cat([past, past * reflection]), slots, context).unflatten(0, (2, -1))
            coefficients = (both[0] + both[1] * reflection) / 2
        coefficients = (coefficients.flatten(1, 2) @ outward).view(coefficients.shape)
        return observed[:, -1:] + _combine(rig.ahead @ self.basis, coefficients)

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the loss and the forecast. Near horizons weigh more, since the large far errors would dominate."""
        forecast = self(poses[:, : self.observed], image)
        return (distances(forecast, poses[:, self.observed :]) * self.horizon_weights[:, None]).mean(), forecast

    def _in_body_frame(self, observed: Tensor, rig: Rig[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the history (batch, joints, frames, 3) in the body frame at 30 fps, and the inverse transforms."""
        past = (rig.past @ observed.flatten(2)).unflatten(2, (-1, 3)).transpose(1, 2)
        present = rig.landmarks.sum(dim=2)
        origin, inward, outward = self.body_frame(rig.landmarks @ past[:, :, -1] @ rig.upright, present)
        local = (past.flatten(1, 2) - origin @ rig.upright.T) @ (rig.upright @ inward)
        return local.unflatten(1, (-1, OBSERVED)), outward @ rig.upright.T

    def _coefficients(self, past: Tensor, slots: Slots, context: Tensor | None) -> Tensor:
        """Map the history (batch, joints, frames, 3) to the basis functions' coefficients (batch, joints, count, 3)."""
        frames, count = past.shape[2], self.basis.shape[1]
        past, added, mean_pose, follows = past.flatten(2), slots.scatter(self.identity), self.mean_pose, None
        if slots.landmarks is not None:
            is_follower = 1 - slots.landmarks.sum(dim=1)[..., None]
            follows = is_follower * slots.scatter(slots.landmarks)  # (batch, joints, joints)
            past, mean_pose = past - follows @ past, slots.landmarks.mT @ mean_pose
            added = added + is_follower * self.follower

        # The whitening acts on each axis alike. As one matrix over frames and axes, it is a single large product.
        whitening = torch.kron(self.whitening.T.contiguous(), torch.eye(3, device=past.device))
        steps, last = (past[..., 3:] - past[..., :-3]) @ whitening, past[..., -3:]
        motion = [
            _compress(torch.cat([(past[..., :-3] - last.repeat(1, 1, frames - 1)) / OFFSET_MM, steps / STEP_MM], 2))
        ]
        vectors = [steps]  # those that the forecast is a weighted sum of
        if self.share:
            recent = slots.gather(steps[..., -3 * SHARED :]).unflatten(2, (SHARED, 3)).transpose(1, 2)
            shared = slots.scatter(self.share(recent.flatten(1)).view(recent.shape).transpose(1, 2).flatten(2))
            vectors, motion = [*vectors, shared], [*motion, _compress(shared / STEP_MM)]
        if self.options.bones:
            bone_steps = mix_nodes(self.to_bones, steps[..., -3 * BONE_STEPS :])
            direction = nn.functional.normalize(mix_nodes(self.to_bones, last), dim=2)
            vectors += [bone_steps, BONE_MM * direction]
            motion += [_compress(bone_steps / STEP_MM), 2 * direction]
        if self.rotations:
            turning = self.rotations.shared_steps(last, steps[..., -3 * SHARED :])
            vectors, motion = [*vectors, turning], [*motion, _compress(turning / STEP_MM)]
        inputs = torch.cat([*motion, (last - mean_pose) / POSE_MM], dim=2)

        with self._precision(past.device):
            h = self.entry(inputs)
            h = h + (added if context is None else added + context).to(h.dtype)
            for block in self.blocks:
                h = block(h, slots)
            h = self.norm(h)
            sizes, weights = self.exit_sizes(h), self.exit_weights(h) if self.exit_weights else None
            angles = self.rotations.angles(h) if self.rotations else None
        coefficients = POSE_MM * sizes.to(past.dtype)
        if self.rotations and angles is not None:
            coefficients = coefficients + self.rotations.displacements(last, angles.to(past.dtype))
        if weights is not None:
            filtered = weights.to(past.dtype).unflatten(2, (count, -1)) @ torch.cat(vectors, 2).unflatten(2, (-1, 3))
            coefficients = coefficients + filtered.flatten(2)
        return (coefficients if follows is None else coefficients + follows @ coefficients).unflatten(2, (count, 3))

    def _precision(self, device: torch.device) -> AbstractContextManager[Any]:
        if not (self.training and self.trains_in_bfloat16):
            return nullcontext()
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)  # a cache would outlive a CUDA graph


def _basis(future: int, most: int) -> Tensor:
    """Return up to `most` basis functions (future, functions): displacements whose speeds peak at log-spaced times."""
    times = np.unique(np.geomspace(1, future, most).round())
    speeds = [np.interp(np.arange(1, future + 1), times, peak) for peak in np.eye(len(times))]
    return 0.15 * torch.tensor(np.stack(speeds, axis=1), dtype=torch.float32).cumsum(dim=0)


def _combine(basis: Tensor, coefficients: Tensor) -> Tensor:
    """Return the displacements (batch, future, joints, 3) for coefficients (batch, joints, functions, 3)."""
    return (basis @ coefficients.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3))


def _compress(x: Tensor) -> Tensor:
    """Return 0.7 asinh(x). The formula is written out because torch's asinh is not vectorised on a CPU."""
    size = x.abs()
    return 0.7 * x.sign() * (size + (size * size + 1).sqrt()).log()
