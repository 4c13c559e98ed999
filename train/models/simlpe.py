"""siMLPe (Guo et al., 2023): affine maps along the cosine coefficients, with no activation at all."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits

from .layers.dct import dct_matrix
from .model import DataSpec, Model, Values, distances

STEP = 10  # frames that one pass forecasts
MM_PER_METRE = 1000  # siMLPe was designed in metres, and its weight decay and norms depend on that


class MixFrames(nn.Module):
    """This residual block mixes the DCT coefficients of (batch, coefficients, nodes), and keeps that shape."""

    def __init__(self, frames: int, nodes: int) -> None:
        super().__init__()
        self.mix, self.norm = _almost_zero(frames), nn.LayerNorm(nodes)

    def forward(self, h: Tensor) -> Tensor:
        change: Tensor = self.norm(torch.baddbmm(self.mix.bias[:, None], self.mix.weight.expand(h.shape[0], -1, -1), h))
        return h + change


class SiMLPe(Model):
    name = "simlpe"
    rolls_out = True
    loss_unit_mm = MM_PER_METRE
    dct: Tensor

    @dataclass(frozen=True, kw_only=True)
    class Options:
        blocks: int = 48

    def __init__(self, data: DataSpec, options: Options) -> None:
        super().__init__(data, options)
        self.register_buffer("dct", dct_matrix(self.observed).float(), persistent=False)
        self.entry = nn.Linear(self.nodes, self.nodes)
        self.blocks = nn.Sequential(*(MixFrames(self.observed, self.nodes) for _ in range(options.blocks)))
        self.exit = _almost_zero(self.nodes)

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        published: dict[str, Any] = {"batch_size": 256, "steps": 40_000, "learning_rate": 3e-4, "weight_decay": 1e-4}
        published |= {"observed": 50, "future": STEP, "schedule": "drop", "keep": "last"}
        return published if traits.published_recipes else {}

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        past = observed.flatten(2) / MM_PER_METRE  # (batch, frames, nodes)
        while past.shape[1] < self.observed + self.future:
            recent = past[:, -self.observed :]
            offsets = self.dct.T[:STEP] @ self.exit(self.blocks(self.entry(self.dct @ recent)))
            past = torch.cat([past, recent[:, -1:] + offsets], dim=1)
        return past[:, self.observed : self.observed + self.future].unflatten(2, (-1, 3)) * MM_PER_METRE

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if self.training:
            backwards = torch.rand(len(poses), 1, 1, 1, device=poses.device) < 0.5
            # A centred window must stay centred when another frame becomes its last observed one.
            poses = torch.where(backwards, self.skeleton.centre(poses.flip(1), self.observed - 1), poses)
        forecast, truth = self(poses[:, : self.observed]), poses[:, self.observed :]
        loss = distances(forecast, truth).mean()
        if self.future > 1:
            loss = loss + distances(forecast.diff(dim=1), truth.diff(dim=1)).mean()
        return loss, forecast


def _almost_zero(width: int) -> nn.Linear:
    linear = nn.Linear(width, width)
    nn.init.xavier_uniform_(linear.weight, gain=1e-8)
    nn.init.zeros_(linear.bias)
    return linear
