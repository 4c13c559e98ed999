"""Traj-GCN (Mao et al., 2019): graph convolutions that correct the padded window's cosine coefficients."""

from typing import Any

from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton
from posecast.train.settings import TrainSettings

from .layers.dct import Cosines
from .layers.graph import GraphConv, Layer
from .tanh_gcn import TanhGCN, Trunk


class TrajGCN(TanhGCN):
    options = ("iaa", "width", "blocks", "coefficients")

    def __init__(self, settings: TrainSettings, skeleton: Skeleton, image_size: int = 0) -> None:
        super().__init__(settings, skeleton)
        nodes, width = self.nodes, settings.width or 256
        self.cosines = Cosines(self.observed, self.future, settings.coefficients)
        self.entry = Layer(GraphConv(nodes, self.cosines.size, width), nodes, width, nn.Tanh, settings.dropout)
        self.trunk = Trunk(settings, nodes, width, image_size)
        self.exit = GraphConv(nodes, width, self.cosines.size)

    @staticmethod
    def published(observed: int, future: int) -> dict[str, Any]:
        coefficients = {(10, 10): 15, (10, 25): 30}.get((observed, future))
        return TanhGCN.published(observed, future) | {"coefficients": coefficients}

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        z = self.cosines.encode(observed)  # (batch, nodes, coefficients)
        return self.cosines.decode(z + self.exit(self.trunk(self.entry(z), image)))
