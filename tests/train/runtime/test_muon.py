import copy

import pytest
import torch
from runs import build
from torch import nn

from posecast.train.models import MODELS
from posecast.train.runtime.muon import Muon, orthogonalised
from posecast.train.settings import TrainSettings


def test_singular_values_move_towards_one_and_their_vectors_stay():
    matrix = torch.tensor([[0.0, -30, 0], [1, 0, 0]])
    found = orthogonalised(torch.stack([matrix, 0 * matrix])).float()
    assert found[0].sign().equal(matrix.sign())
    assert all(0.65 < size < 1.25 for size in torch.linalg.svdvals(found[0]))
    assert not found[1].any()


def test_steps_equal_those_of_torchs_muon_and_adam():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 8))
    theirs, start, x = copy.deepcopy(ours), copy.deepcopy(ours), torch.randn(64, 8)
    matrices, biases = ([[p for p in net.parameters() if p.ndim == n] for net in (ours, theirs)] for n in (2, 1))
    optimisers = [
        Muon([{"params": matrices[0], "muon": 0.5, "weight_decay": 2}, {"params": biases[0]}], lr=0.004),
        torch.optim.Muon(matrices[1], lr=0.002, weight_decay=2, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(biases[1], lr=0.004),
    ]
    for _ in range(5):
        for net in (ours, theirs):
            net.zero_grad()
            (net(x) - x).square().mean().backward()
        for optimiser in optimisers:
            optimiser.step()
    for found, expected, before in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        assert (found - expected).norm() < 0.05 * (expected - before).norm()


@pytest.mark.parametrize("name", MODELS)
def test_every_weight_is_in_one_group_and_muon_gets_only_matrices(name):
    model = build(name, blocks=1)
    groups = model.optimiser(TrainSettings(muon=0.5), capturable=False).param_groups
    assert sorted(id(p) for group in groups for p in group["params"]) == sorted(map(id, model.parameters()))
    assert groups[-1]["muon"] == 0.5 and {p.ndim for p in groups[-1]["params"]} == {2}
