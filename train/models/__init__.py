"""The forecasters: one file and one line in `MODELS` each. Importing this table does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .model import Model

ZERO_VELOCITY = "zero-velocity"

MODELS = {
    ZERO_VELOCITY: "zero_velocity.ZeroVelocity",
    "joint-mixer": "joint_mixer.JointMixer",
    "traj-gcn": "traj_gcn.TrajGCN",
    "msr-gcn": "msr_gcn.MSRGCN",
    "tim": "inception.TIM",
    "irb": "inception.IRB",
    "simlpe": "simlpe.SiMLPe",
}


def model_class(name: str) -> "type[Model]":
    module, _, member = MODELS[name].partition(".")
    return getattr(import_module(f".{module}", __name__), member)
