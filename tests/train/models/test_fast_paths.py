"""Each fast path against the plain one."""

import copy
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from runs import GATED, build
from torch import nn

from posecast.train.models import MODELS
from posecast.train.models.layers.graph import Layer
from posecast.train.runtime.cuda_graph import GraphedStep
from posecast.train.settings import TrainSettings

CPU, MANY = torch.device("cpu"), 10**9
cuda = pytest.mark.cuda


def pair(name, device=CPU, precision="float32"):
    shape = {"width": 24} if name.endswith("gcn") else {}
    plain = build(name, 5, blocks=2, dropout=0, iaa="p1", iaa_layers=1, **shape)
    poses, images = torch.randn(24, 42, 22, 3).cumsum(1) * 10 + 300, torch.randn(24, 5)
    plain.initialise([poses])
    fast = copy.deepcopy(plain).to(device)
    fast.accelerate(device, MANY, precision)
    return plain, fast, (poses, images)


def gradient(model, batch):
    device = next(model.parameters()).device
    loss = model.loss(*(part.to(device) for part in batch))[0]
    loss.backward()
    return loss.item(), [p.grad.cpu() for p in model.parameters()]


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors]).double()


@pytest.mark.parametrize("name", GATED)
def test_compiled_layers_give_the_plain_gradients_statistics_and_forecasts(name):
    plain, fast, batch = pair(name)
    assert all(layer.compiled for layer in fast.modules() if isinstance(layer, Layer))
    exact = flat(gradient(copy.deepcopy(plain).double(), [part.double() for part in batch])[1])
    (loss, expected), (fast_loss, found) = gradient(plain, batch), gradient(fast, batch)
    assert fast_loss == pytest.approx(loss, rel=1e-5)
    # MSR-GCN's 82 leaky layers magnify rounding, so the bound is what plain float32 itself loses.
    assert (flat(found) - exact).norm() < 5 * (flat(expected) - exact).norm() + 1e-4 * exact.norm()
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-3)
    with torch.no_grad():
        forecasts = [model.eval()(batch[0][:, :12], batch[1]) for model in (fast, plain)]
    torch.testing.assert_close(*forecasts, rtol=0, atol=0.01)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("name", GATED)
def test_bfloat16_gradients_point_the_same_way(name, device):
    plain, fast, batch = pair(name, torch.device(device), "bfloat16")
    (loss, expected), (fast_loss, found) = gradient(plain, batch), gradient(fast, batch)
    assert fast_loss == pytest.approx(loss, rel=1e-3)
    assert not flat(found).equal(flat(expected))
    assert torch.cosine_similarity(flat(found), flat(expected), 0) > (0.8 if name == "msr-gcn" else 0.995)


@pytest.mark.parametrize("activation", [nn.Tanh, lambda: nn.LeakyReLU(0.2)])
def test_one_compiled_layer_against_float64_with_its_own_mask(activation, monkeypatch):
    monkeypatch.setattr("posecast.train.models.layers.compiled.MAX_STRIP", 512)
    torch.manual_seed(0)
    layer = Layer(nn.Identity(), 7, 100, activation, 0.2)  # a whole strip and a part of one
    nn.init.normal_(layer[1].weight, 0, 3)
    plain, layer.compiled = copy.deepcopy(layer).double(), True
    plain[3].p = 0
    h, skip, pull = (torch.randn(300, 7, 100) + 50).requires_grad_(), torch.randn(300, 7, 100), torch.randn(300, 7, 100)
    torch.manual_seed(1)
    kept = layer(h) != 0
    torch.manual_seed(1)
    found, expected = layer(h, skip), plain(h.double()) * kept * 1.25 + skip
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-4)
    ours = torch.autograd.grad(found, [h, *layer.parameters()], pull)
    theirs = torch.autograd.grad(expected, [h, *plain.parameters()], pull.double())
    assert (flat(ours) - flat(theirs)).norm() < 1e-3 * flat(theirs).norm()


def test_a_compiled_layer_reads_and_rounds_bfloat16_as_torch_does():
    torch.manual_seed(0)
    layer, (h, pull) = Layer(nn.Identity(), 7, 100, nn.Tanh, 0.0), torch.randn(2, 50, 7, 100).bfloat16()
    layer.compiled = True
    found, expected = layer(h.requires_grad_()), layer(h.float())
    assert found.dtype == torch.bfloat16 and found.equal(expected.bfloat16())
    assert layer(h, skip=torch.ones(50, 7, 100)).equal(expected + 1)  # the residual sum stays float32
    ours, theirs = (flat(torch.autograd.grad(out, h, pull.to(out.dtype))) for out in (found, expected))
    assert (ours - theirs).norm() < 2**-7 * theirs.norm()
    assert layer(h * torch.nan).isnan().all()


def test_compiled_dropout_is_independent_between_steps_windows_and_positions():
    torch.manual_seed(0)
    layer, h = Layer(nn.Identity(), 4, 250, nn.Tanh, 0.2), torch.randn(400, 4, 250)
    layer.compiled = True
    first, second = (layer(h).flatten(1) == 0 for _ in range(2))
    assert first.float().mean() == pytest.approx(0.2, abs=0.003)
    for both in (first & second, first[1:] & first[:-1], first[:, 1:] & first[:, :-1]):
        assert both.float().mean() == pytest.approx(0.04, abs=0.002)
    with torch.no_grad():
        assert layer.eval()(h).ne(0).all()
        assert layer(h * torch.nan).isnan().all()


def test_small_jobs_compile_nothing_and_precision_follows_the_hardware(monkeypatch):
    for present, precision in {True: "bfloat16", False: "float32"}.items():
        monkeypatch.setattr("posecast.train.models.gcn.has_bfloat16", lambda device, present=present: present)
        assert build("traj-gcn").accelerate(CPU, 100, "auto") == precision
        assert build("traj-gcn").accelerate(CPU, 1000, "auto") == f"{precision}, compiled layers"


def test_the_kernels_need_no_c_compiler_and_keep_torchs_thread_count(tmp_path):
    script = """
import torch
from posecast.train.models.layers.graph import Layer
torch.set_num_threads(1)
layer = Layer(torch.nn.Identity(), 2, 2, torch.nn.Tanh, 0.0)
layer.compiled = True
layer(torch.randn(4, 2, 2)).sum().backward()
assert torch.get_num_threads() == 1 and layer[1].bias.grad.all()
"""
    bare = os.environ | {"PATH": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=bare, check=True)
    assert list(tmp_path.rglob("*.nbc"))


def descend(model, optimiser, batch):
    optimiser.zero_grad()
    loss = model.loss(*batch)[0]
    loss.backward()
    optimiser.step()
    return loss.detach()


@cuda
@pytest.mark.parametrize("muon", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_graphed_steps_equal_eager_ones_and_never_wait_for_the_device(name, muon):
    device, losses = torch.device("cuda"), []
    for captured_size in (24, 1000):  # no batch has the second, so every step is eager
        torch.manual_seed(0)
        model = build(name, blocks=2).to(device)
        optimiser = model.optimiser(TrainSettings(muon=muon), capturable=True)
        step = GraphedStep(partial(descend, model, optimiser), optimiser, captured_size)
        poses = torch.randn(24, 42, 22, 3, device=device).cumsum(1) * 10
        losses.append([])
        for number, size in enumerate([24] * 6 + [5] + [24] * 3):
            torch.cuda.manual_seed(number)
            torch.cuda.set_sync_debug_mode("error" if number > 3 else "default")
            losses[-1].append(step((poses[:size] * (1 + number), None), 1e-4 / (1 + number)).clone())
            torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(*map(torch.stack, losses), rtol=5e-3, atol=0)
