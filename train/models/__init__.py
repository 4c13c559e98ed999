"""The forecasters: one file and one line in `MODELS` each. Importing this table does not import torch."""

MODELS = {
    "joint-mixer": "joint_mixer.JointMixer",
    "traj-gcn": "traj_gcn.TrajGCN",
    "msr-gcn": "msr_gcn.MSRGCN",
    "tim": "inception.TIM",
    "irb": "inception.IRB",
    "simlpe": "simlpe.SiMLPe",
}
DEFAULT_MODEL, GATED_MODEL = "joint-mixer", "traj-gcn"  # without and with --iaa
BASELINE_NAMES = ("zero-velocity", "constant-velocity")  # these have nothing to train
