"""MSR-GCN (Dang et al., 2021): a U-shaped graph network over four ever coarser skeletons."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.core.errors import SettingsError

from .gcn import GCN, GCNOptions
from .layers.dct import Cosines
from .layers.gate import ImageGate
from .layers.graph import Block, GraphConv, Layer, mix_nodes, uniform
from .model import DataSpec, Values, distances

WIDTHS = (64, 128, 256, 512)


class NodeMix(nn.Module):
    """An affine map across nodes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = uniform(outputs, inputs, fan=inputs), uniform(outputs, 1, fan=inputs)

    def forward(self, h: Tensor) -> Tensor:
        return mix_nodes(self.weight, h) + self.bias


class Stack(nn.Sequential):
    """Blocks in sequence, added to their input once more."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-untyped-call]


class MSRGCN(GCN):
    name = "msr-gcn"
    limits: Tensor
    pooling: Tensor

    @dataclass(frozen=True, kw_only=True)
    class Options(GCNOptions):
        width: int | None = None  # the same at every scale, in place of `WIDTHS`
        coefficients: int | None = None  # by default, one for each frame
        range_output: bool = False

    def __init__(self, data: DataSpec, options: Options) -> None:
        super().__init__(data, options)
        skeleton = data.skeleton
        if len(skeleton.scales) != 3:
            raise SettingsError(f"msr-gcn needs 3 scales of joint groups; this skeleton has {len(skeleton.scales)}")
        self.cosines = Cosines(self.observed, self.future, options.coefficients)
        self.range_output = options.range_output
        self.coarse_joints = [len(scale) for scale in skeleton.scales]
        pooling = torch.cat([torch.from_numpy(matrix) for matrix in skeleton.pooling()])
        self.register_buffer("pooling", pooling.float(), persistent=False)
        self.register_buffer("limits", torch.tensor([-1.0, 1.0]))

        k = [self.nodes, *(3 * joints for joints in self.coarse_joints)]  # nodes at each scale
        f = [options.width or width for width in WIDTHS]  # features at each scale
        leaky = partial(nn.LeakyReLU, 0.2)
        unit = partial(Layer, activation=leaky, dropout=options.dropout)

        def stack(s: int, blocks: int) -> Stack:
            return Stack(*(Block(k[s], f[s], leaky, options.dropout) for _ in range(blocks)))

        def down(s: int) -> nn.Sequential:
            fewer = unit(NodeMix(k[s - 1], k[s]), k[s], f[s - 1])
            return nn.Sequential(fewer, unit(GraphConv(k[s], f[s - 1], f[s]), k[s], f[s]))

        def up(s: int) -> nn.Sequential:
            more = unit(NodeMix(k[s + 1], k[s]), k[s], f[s + 1])
            return nn.Sequential(more, unit(nn.Linear(f[s + 1], f[s]), k[s], f[s]))

        entry = unit(GraphConv(k[0], self.cosines.size, f[0]), k[0], f[0])
        self.downs = nn.ModuleList([entry, down(1), down(2), down(3)])
        self.encoders = nn.ModuleList(stack(s, 3) for s in range(4))
        self.ups = nn.ModuleList(up(s) for s in range(3))
        self.merges = nn.ModuleList(unit(NodeMix(2 * k[s], k[s]), k[s], f[s]) for s in range(3))
        self.decoders = nn.ModuleList(stack(s, 3) for s in range(4))
        self.heads = nn.ModuleList(stack(s, 1 if s else 6) for s in range(4))
        self.exits = nn.ModuleList(GraphConv(k[s], f[s], self.cosines.size) for s in range(4))
        scale = 3 if options.iaa == "p2" else 0
        self.gate = ImageGate(options.iaa, options.iaa_layers, k[scale], f[scale], data.image_size)

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        if not traits.published_recipes:
            return {}
        short = {"width": 256, "coefficients": 15} if (given["observed"], given["future"]) == (10, 10) else {}
        published = {"batch_size": 16, "epochs": 50, "dropout": 0.1, "learning_rate": 2e-4}
        return published | {"schedule": "decay", "decay": 0.98, "range_output": True} | short

    def initialise(self, batches: Iterable[Tensor]) -> None:
        """Find the range of all positions and input coefficients. Averages of joints cannot lie outside it."""
        low, high = math.inf, -math.inf
        for poses in batches:
            for values in (poses, self.cosines.encode(poses[:, : self.observed])):
                low, high = min(low, values.min().item()), max(high, values.max().item())
        self.limits.copy_(torch.tensor([low, high]))

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        return self.windows([observed], image)[0][:, self.observed :]

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        truths = [poses, *(self.pooling @ poses).split(self.coarse_joints, dim=2)]
        windows = self.windows([truth[:, : self.observed] for truth in truths], image)
        losses = [distances(window, truth).mean() for window, truth in zip(windows, truths, strict=True)]
        return torch.stack(losses).sum(), windows[0][:, self.observed :]

    def windows(self, observed: list[Tensor], image: Tensor | None) -> list[Tensor]:
        """Return a whole window for each scale given, finest first. Only the finest enters the network."""
        z = [self.cosines.encode(poses) for poses in observed]
        low, half_range = self.limits[0], (self.limits[1] - self.limits[0]) / 2

        h = self.gate("p1", self.downs[0]((z[0] - low) / half_range - 1), image)
        encoded = [self.encoders[0](h)]
        for s in (1, 2, 3):
            encoded.append(self.encoders[s](self.downs[s](encoded[-1])))
        decoded = {3: self.decoders[3](self.gate("p2", encoded[3], image))}
        for s in (2, 1, 0):
            both = torch.cat([encoded[s], self.ups[s](decoded[s + 1])], dim=1)
            decoded[s] = self.decoders[s](self.merges[s](both))

        heads = [self.heads[s](decoded[s]) for s in range(len(z))]
        heads[0] = self.gate("p3", heads[0], image)
        # `range_output` scales by half the range, some 7 m, so one Adam step on an output layer tends to overshoot.
        unit = half_range if self.range_output else 1
        return [self.cosines.decode(z[s] + unit * self.exits[s](head)) for s, head in enumerate(heads)]
