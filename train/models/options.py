"""The flags that are short for a model's option: `--width 16` is `--option width=16`.

Each model declares its own options with their defaults. This table only gives the common ones a flag, its help and
its range, without importing torch.
"""

from dataclasses import dataclass

from posecast.core.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ModelFlags(Settings):
    width: int | None = setting(None, "Features for each joint or graph node.", low=4, high=8192)
    blocks: int | None = setting(None, "Number of residual blocks.", low=1, high=1000)
    coefficients: int | None = setting(None, "Cosine coefficients, or joint-mixer's basis functions.", low=1)
    dropout: float | None = setting(None, "Share of activations dropped in training.", high=0.99)
    nearness: float | None = setting(None, "For joint-mixer: its loss weighs frame k by 1 / k to this power.", high=4)
    iaa: str | None = setting(
        None,
        "For the GCNs: add image-assisted attention (IAA), a gate, at the start, middle or end.",
        choices=("p1", "p2", "p3"),
    )
    iaa_layers: int | None = setting(None, "Layers in each branch of the --iaa gate.  [default: 2]", low=1, high=3)
    residual: bool | None = setting(None, "For irb: whether it has its residual branch.  [default: yes]")
    range_output: bool | None = setting(None, "For msr-gcn: scale its output by the data's range, as published.")
