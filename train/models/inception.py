"""TIM (Lebailly et al., 2020) and the inception residual block: filters over time in place of the DCT."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from posecast.core.errors import SettingsError

from .gcn import GCNOptions, TanhGCN, Trunk
from .layers.dct import to_nodes, to_poses
from .layers.graph import Norm
from .model import DataSpec

# For each branch: the most recent fraction of the observed frames that it reads, and its kernel size.
BRANCHES = ((0.5, 2), (0.5, 3), (1, 3), (1, 5), (1, 7))
# Filters in each branch, keyed by the embedding width that they give for 10 observed frames.
FILTERS = {
    223: (12, 9, 9, 7, 6),
    300: (14, 14, 12, 10, 9),
    360: (17, 16, 14, 13, 11),
    420: (20, 18, 16, 16, 13),
    460: (22, 20, 18, 17, 14),
}


class Inception(nn.Module):
    """Maps (batch, nodes, frames) to (batch, nodes, width): the frames, then each branch, filter by filter."""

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
    name = "tim"

    @dataclass(frozen=True, kw_only=True)
    class Options(GCNOptions):
        blocks: int = 12

    def __init__(self, data: DataSpec, options: Options, nominal_width: int = 223, residual: bool = False) -> None:
        super().__init__(data, options)
        self.inception = Inception(self.observed, FILTERS[nominal_width], residual)
        width = self.inception.width
        self.norm = Norm(self.nodes * width)
        self.trunk = Trunk(options, options.blocks, self.nodes, width, data.image_size)
        self.exit = nn.Linear(width, self.observed + self.future)

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        nodes = to_nodes(observed)
        h = torch.tanh(self.norm(self.inception(nodes)))
        return to_poses(self.exit(self.trunk(h, image)) + nodes[..., -1:])


class IRB(TIM):
    name = "irb"

    @dataclass(frozen=True, kw_only=True)
    class Options(TIM.Options):
        width: int = 360
        residual: bool = True

    def __init__(self, data: DataSpec, options: Options) -> None:
        if options.width not in FILTERS:
            raise SettingsError(f"--width of irb must be one of {', '.join(map(str, FILTERS))}, not {options.width}")
        super().__init__(data, options, options.width, options.residual and options.width != 223)  # width 223 is TIM
