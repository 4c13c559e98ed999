"""Traj-GCN (Mao et al., 2019): graph convolutions that correct the padded window's cosine coefficients."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from posecast.cache.manifest import Traits

from .gcn import GCNOptions, TanhGCN, Trunk
from .layers.dct import Cosines
from .layers.graph import GraphConv, Layer
from .model import DataSpec, Values


class TrajGCN(TanhGCN):
    name = "traj-gcn"

    @dataclass(frozen=True, kw_only=True)
    class Options(GCNOptions):
        width: int = 256
        blocks: int = 12
        coefficients: int | None = None  # by default, one for each frame

    def __init__(self, data: DataSpec, options: Options) -> None:
        super().__init__(data, options)
        nodes, width = self.nodes, options.width
        self.cosines = Cosines(self.observed, self.future, options.coefficients)
        self.entry = Layer(GraphConv(nodes, self.cosines.size, width), nodes, width, nn.Tanh, options.dropout)
        self.trunk = Trunk(options, options.blocks, nodes, width, data.image_size)
        self.exit = GraphConv(nodes, width, self.cosines.size)

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        if not traits.published_recipes:
            return {}
        coefficients = {(10, 10): 15, (10, 25): 30}.get((given["observed"], given["future"]))
        return super().recipe(traits, given) | {"coefficients": coefficients}

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        z = self.cosines.encode(observed)  # (batch, nodes, coefficients)
        return self.cosines.decode(z + self.exit(self.trunk(self.entry(z), image)))
