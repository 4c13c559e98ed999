"""Choosing a device, with torch's view of the GPUs and nvidia-smi replaced."""

import pytest
import torch

from posecast.core.devices import GPU_VARIABLES, choose_device
from posecast.core.errors import PosecastError, SettingsError

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def make(capability=None, wheel=CUDA_13, listed="", **variables):
        for name in GPU_VARIABLES:
            monkeypatch.delenv(name, raising=False)
        for name, value in (variables | {"PATH": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        if listed:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listed}'")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: wheel)

    return make


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_gpu_with_kernels_is_used(machine, capability):
    machine(capability)
    assert [choose_device(), choose_device("cpu"), choose_device(local_rank=1)] == ["cuda", "cpu", "cuda:1"]
    with pytest.raises(SettingsError, match="last GPU is cuda:1"):
        choose_device("cuda:2")


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"listed": "NVIDIA A100, 535.104.05, 8.0"}, "A100 with driver 535.104.05.*whl/cu126"),
        ({"capability": (7, 0)}, "compute capability 7.0.*whl/cu126"),
        ({"capability": (10, 0), "wheel": CUDA_12_6}, "compute capability 10.0.*whl/cu130"),
        ({}, "finds no GPU.*whl/cu126"),
    ],
)
@pytest.mark.parametrize("variable", GPU_VARIABLES)
def test_a_job_whose_gpu_torch_cannot_drive_fails_and_names_the_wheel(machine, facts, message, variable):
    machine(**facts, **{variable: "0"})
    with pytest.raises(PosecastError, match=message):
        choose_device()
    assert choose_device("cpu") == "cpu"


def test_a_gpu_that_nobody_asked_for_is_passed_over(machine, caplog):
    machine((6, 1))
    assert choose_device() == "cpu"
    with pytest.raises(PosecastError, match="cu126"):
        choose_device("cuda")
    machine(listed="NVIDIA A100, 535.104.05, 8.0", CUDA_VISIBLE_DEVICES="")
    caplog.clear()
    assert (choose_device(), caplog.text) == ("cpu", "")
