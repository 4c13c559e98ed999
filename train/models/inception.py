"""TIM (Lebailly et al., 2020) and the inception residual block: filters over time in place of the DCT."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from posecast.core.errors import SettingsError
from posecast.motion.skeleton import Skeleton
from posecast.train.settings import TrainSettings

from .layers.dct import to_nodes, to_poses
from .layers.graph import Norm
from .tanh_gcn import TanhGCN, Trunk

# For each branch: the share of the observed frames that it reads, the most recent, and its kernel size.
BRANCHES = ((0.5, 2), (0.5, 3), (1, 3), (1, 5), (1, 7))
# Filters in each branch, by the width that they make of 10 observed frames.
FILTERS = {
    223: (12, 9, 9, 7, 6),
    300: (14, 14, 12, 10, 9),
    360: (17, 16, 14, 13, 11),
    420: (20, 18, 16, 16, 13),
    460: (22, 20, 18, 17, 14),
}


class Inception(nn.Module):
    """(batch, nodes, frames) to (batch, nodes, width): the frames, then each branch, filter by filter."""

    def __init__(self, observed: int, filters: tuple[int, ...], residual: bool) -> None:
        super().__init__()
        if observed < 7:
            raise SettingsError(f"--observed must be at least 7, the widest kernel, not {observed}")
        self.spans = [int(observed * share) for share, _ in BRANCHES]
        kernels = [kernel for _, kernel in BRANCHES]
        self.branches = nn.ModuleList(nn.Conv1d(1, n, k) for n, k in zip(filters, kernels, strict=True))
        positions = [span - kernel + 1 for span, kernel in zip(self.spans, kernels, strict=True)]
        self.width = observed + sum(n * p for n, p in zip(filters, positions, strict=True))
        # Enough filters of size 1 to cover the width; with 10 observed frames they fit exactly.
        self.residual = nn.Conv1d(1, -(-self.width // observed), 1) if residual else None

    def forward(self, nodes: Tensor) -> Tensor:
        rows = nodes.flatten(0, 1)[:, None]
        pieces = [branch(rows[..., -span:]) for branch, span in zip(self.branches, self.spans, strict=True)]
        embedding = torch.cat([piece.flatten(1) for piece in (rows, *pieces)], dim=1)
        if self.residual:
            embedding = embedding + self.residual(rows).flatten(1)[:, : self.width]
        return embedding.view(*nodes.shape[:2], -1)


class TIM(TanhGCN):
    options: ClassVar[tuple[str, ...]] = ("iaa", "blocks")
    default_width = 223

    def __init__(self, settings: TrainSettings, skeleton: Skeleton, image_size: int = 0) -> None:
        super().__init__(settings, skeleton)
        nominal = settings.width or self.default_width
        if nominal not in FILTERS:
            raise SettingsError(f"--width of irb must be one of {', '.join(map(str, FILTERS))}, not {nominal}")
        self.inception = Inception(self.observed, FILTERS[nominal], settings.residual and nominal != 223)
        width = self.inception.width
        self.norm = Norm(self.nodes * width)
        self.trunk = Trunk(settings, self.nodes, width, image_size)
        self.exit = nn.Linear(width, self.observed + self.future)

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        nodes = to_nodes(observed)
        h = torch.tanh(self.norm(self.inception(nodes)))
        return to_poses(self.exit(self.trunk(h, image)) + nodes[..., -1:])


class IRB(TIM):
    options = ("iaa", "blocks", "width", "residual")
    default_width = 360
