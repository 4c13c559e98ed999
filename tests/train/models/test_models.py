import json

import numpy as np
import pytest
import torch
from runs import GATED, build

from posecast.cache import Skeleton
from posecast.core.errors import SettingsError
from posecast.train.models import MODELS
from posecast.train.models.inception import FILTERS, Inception
from posecast.train.models.layers.dct import Cosines, dct_matrix
from posecast.train.models.layers.gate import ImageGate
from posecast.train.models.layers.graph import GraphConv, Norm
from posecast.train.models.lookup import model_class
from posecast.train.models.model import distances

SHORT, LONG = {"observed": 10, "future": 10}, {"observed": 10, "future": 25}


def small(model, **settings):
    shape = {} if model == "irb" else {"width": 8}
    return build(model, 5, blocks=2, **shape, **settings)


def parameters(model, **settings):
    with torch.device("meta"):
        return sum(p.numel() for p in build(model, **settings).parameters())


@pytest.mark.parametrize(
    ("model", "settings", "count"),
    [
        ("traj-gcn", {}, 2_558_866),
        ("traj-gcn", SHORT | {"coefficients": 15}, 2_545_015),
        ("traj-gcn", LONG | {"coefficients": 30}, 2_552_710),
        ("msr-gcn", {}, 6_305_381),
        ("msr-gcn", LONG, 6_298_185),
        ("msr-gcn", SHORT | {"coefficients": 15, "width": 256}, 6_518_137),
        ("tim", SHORT, 2_043_970),
        ("tim", LONG, 2_047_330),
        ("irb", SHORT | {"width": 223}, 2_043_970),
        ("irb", SHORT | {"width": 300}, 3_268_102),
        ("irb", SHORT, 4_419_213),
        ("irb", SHORT | {"residual": False}, 4_419_213 - 72),
        ("irb", LONG, 4_424_628),
        ("irb", SHORT | {"width": 420}, 5_743_124),
        ("irb", SHORT | {"width": 460}, 6_721_728),
        ("simlpe", {"observed": 50, "future": 10}, 137_580),
    ],
)
def test_parameter_counts(model, settings, count):
    assert parameters(model, **settings) == count


@pytest.mark.parametrize("tap", ["p1", "p2", "p3"])
def test_parameter_counts_with_the_gate(tap):
    def counts(model):
        return [parameters(model, iaa=tap, iaa_layers=layers) for layers in (1, 2, 3)]

    assert counts("traj-gcn") == [7_277_970, 148_844_946, 183_649_170]
    middle, ends = [10_238_565, 28_330_341, 32_362_725], [6_674_149, 16_593_445, 19_027_909]
    assert counts("msr-gcn") == (middle if tap == "p2" else ends)


@pytest.mark.parametrize(
    ("name", "gate"), [(name, None) for name in MODELS] + [(name, tap) for name in GATED for tap in ("p1", "p2", "p3")]
)
def test_every_model_forecasts_from_the_past_alone_and_every_weight_learns(name, gate):
    model = small(name, iaa=gate, iaa_layers=1 if gate else None)
    poses, image = torch.randn(4, 42, 22, 3) * 100, torch.randn(4, 5)
    model.initialise([poses])
    assert all(buffer.is_contiguous() for buffer in model.buffers())  # NCCL sends no others
    forecast = model.eval()(poses[:, :12], image)
    assert forecast.shape == (4, 30, 22, 3)
    torch.testing.assert_close(model.loss(poses, image)[1], forecast)
    assert torch.equal(model(poses[:, :12], -image), forecast) == (gate is None)

    optimiser = torch.optim.SGD(model.train().parameters(), 1e-5)
    for _ in range(3):  # a layer that starts at zero passes no gradient back in the first step
        optimiser.zero_grad()
        model.loss(poses, image)[0].backward()
        optimiser.step()
    idle = [key for key, p in model.named_parameters() if not (p.grad.isfinite().all() and p.grad.any())]
    assert not [key for key in idle if not key.endswith("bias")]  # before batch norm, a bias has no effect


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_its_name_and_options_that_json_holds(name):
    model = model_class(name)
    assert model.name == name
    assert model.complete_options(json.loads(json.dumps(model.default_options()))) == model.default_options()


@pytest.mark.parametrize("name", MODELS)
def test_with_its_last_layer_zeroed_a_model_is_zero_velocity(name):
    model, observed = small(name).eval(), torch.randn(2, 12, 22, 3) * 500
    for key, weights in model.named_parameters():
        if key.startswith("exit"):
            weights.data.zero_()
    torch.testing.assert_close(model(observed), observed[:, -1:].expand(-1, 30, -1, -1), atol=2e-3, rtol=0)


def test_the_dct_is_orthonormal_and_padding_is_folded_in():
    dct = dct_matrix(42)
    torch.testing.assert_close(dct @ dct.T, torch.eye(42, dtype=torch.float64))
    assert dct[1, 0] == pytest.approx(np.sqrt(2 / 42) * np.cos(np.pi * 0.5 / 42))
    observed = torch.randn(1, 12, 22, 3)
    padded = torch.cat([observed, observed[:, -1:].expand(-1, 30, -1, -1)], dim=1)
    torch.testing.assert_close(
        Cosines(12, 30, 20).encode(observed)[0, 3 * 7 + 1], dct[:20].float() @ padded[0, :, 7, 1]
    )


def test_graph_convolution_and_norm():
    conv, h = GraphConv(3, 4, 16), torch.randn(50, 3, 4)
    torch.testing.assert_close(conv(h), conv.adjacency @ h @ conv.weight.T + conv.bias)
    assert 0.2 < max(p.abs().max() for p in conv.parameters()) <= 0.25
    torch.testing.assert_close(Norm(12)(h), (h - h.mean(0)) / (h.var(0, correction=0) + 1e-5).sqrt())


def test_the_gate_scales_each_feature_alike_for_all_nodes():
    gate = ImageGate("p2", 1, 3, 2, 4)
    for weights in gate.parameters():
        weights.data.zero_()
    gate.of_image[0].weight.data[:, 0] = torch.tensor([100.0, -100])
    h = torch.randn(1, 3, 2)
    torch.testing.assert_close(gate("p2", h, torch.ones(1, 4)), h * torch.tensor([2.0, 1]))
    torch.testing.assert_close(gate("p2", h, torch.zeros(1, 4)), h * 1.5)
    assert gate("p1", h, None) is h


def test_the_inception_block_by_hand():
    block, x = Inception(10, FILTERS[360], residual=True), torch.randn(10)
    embedding = block(x[None, None])[0, 0]
    residual = (block.residual.weight.view(36, 1) * x + block.residual.bias[:, None]).flatten()
    joined = embedding - residual
    torch.testing.assert_close(joined[:10], x)
    second_filter = block.branches[0].weight[1, 0] @ x[5:7] + block.branches[0].bias[1]
    torch.testing.assert_close(joined[10 + 4], second_filter)
    torch.testing.assert_close(joined[-1], block.branches[4].weight[-1, 0] @ x[3:] + block.branches[4].bias[-1])


def test_msr_gcn_scales_by_the_training_range_and_sums_four_losses():
    model, poses = small("msr-gcn").eval(), torch.zeros(2, 42, 22, 3)
    poses[0], poses[1, 12:] = 100, -7
    model.initialise([poses])
    assert model.limits.tolist() == pytest.approx([-7, 100 * 42**0.5])
    for weights in model.exits.parameters():
        weights.data.zero_()
    assert model.loss(poses)[0].item() == pytest.approx(4 * (7 * 3**0.5) * (30 / 42) / 2, abs=1e-3)


def test_msr_gcns_published_output_is_in_half_ranges():
    observed, changes = torch.randn(2, 12, 22, 3), []
    for published in (False, True):
        model = small("msr-gcn", range_output=published).eval()
        model.limits.copy_(torch.tensor([-100, 300]))
        changes.append(model(observed) - observed[:, -1:])
    torch.testing.assert_close(changes[1], 200 * changes[0], atol=0.01, rtol=1e-3)


def test_the_gradient_at_distance_zero_is_zero():
    poses = torch.zeros(2, 3, requires_grad=True)
    distances(poses, torch.tensor([[0.0, 0, 0], [3, 4, 0]])).sum().backward()
    torch.testing.assert_close(poses.grad, torch.tensor([[0, 0, 0], [-0.6, -0.8, 0]]))


def test_the_mixer_starts_as_zero_velocity_and_its_fusion_as_the_identity():
    model, observed = small("joint-mixer", fuse_images=True).eval(), torch.randn(2, 12, 22, 3) * 100
    torch.testing.assert_close(model(observed), observed[:, -1:].expand(-1, 30, -1, -1))
    torch.nn.init.normal_(model.exit_sizes.weight, 0, 0.1)
    assert torch.equal(model(observed, torch.randn(2, 5)), model(observed))
    torch.nn.init.normal_(model.fusion.read[-1].weight)
    found = model(observed, torch.tensor([[1.0] * 5, [torch.nan] * 5]))
    assert [torch.equal(*pair) for pair in zip(found, model(observed), strict=True)] == [False, True]


def test_the_mixers_forecast_for_a_mirror_image_is_the_mirror_image():
    model, poses = small("joint-mixer").eval(), torch.randn(3, 42, 22, 3) * 100
    model.initialise([poses])
    torch.nn.init.normal_(model.exit_weights.weight, 0, 0.1)
    torch.testing.assert_close(
        model(model.mirror(poses[:, :12])), model.mirror(model(poses[:, :12])), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(("joints", "observed", "future"), [(2, 1, 1), (5, 2, 3), (22, 50, 25), (500, 1000, 1000)])
@pytest.mark.parametrize(
    "options", [{}, dict.fromkeys(["bones", "adjacency", "swiglu", "rotations", "bone_lengths"], True)]
)
def test_the_mixer_takes_any_skeleton_and_window_in_under_5_million_parameters(joints, observed, future, options):
    skeleton = Skeleton(joints=list(map(str, range(joints))), parents=list(range(-1, joints - 1)), root="0")
    model = build("joint-mixer", observed=observed, future=future, skeleton=skeleton, **options)
    loss, forecast = model.loss(torch.randn(2, observed + future, joints, 3))
    assert loss.isfinite() and forecast.shape == (2, future, joints, 3)
    assert sum(weights.numel() for weights in model.parameters()) < 5_000_000


def test_with_bones_a_joint_can_be_forecast_along_its_bone():
    skeleton = Skeleton(joints=["hip", "knee"], parents=[-1, 0], root="hip")
    model = build("joint-mixer", observed=2, future=1, skeleton=skeleton, bones=True)
    model.exit_weights.bias.data[-1] = 1  # the last vector is the bone's direction, 10 mm long; the basis is 0.15
    observed = torch.tensor([[0.0, 0, 100], [300, -400, 100]]).expand(1, 2, 2, 3)
    torch.testing.assert_close(model(observed)[0, 0, 1], torch.tensor([300.9, -401.2, 100]))


@pytest.mark.parametrize("option", ["bones", "adjacency", "rotations", "bone_lengths"])
def test_options_that_are_indexed_by_joint_are_refused_with_landmarks(option):
    with pytest.raises(SettingsError, match=f"landmarks needs {option}=false"):
        build("joint-mixer", landmarks=True, **{option: True})


def test_the_mixer_whitens_many_smooth_steps():
    """Each joint keeps its velocity, so the steps have rank 1, and rounding in their sums could make it negative."""
    skeleton = Skeleton(joints=list(map(str, range(22))), parents=list(range(-1, 21)), root="0")
    model = build("joint-mixer", future=1, skeleton=skeleton)
    poses = (torch.arange(13.0)[:, None, None] * (5 + 0.01 * torch.rand(1, 1, 22, 3))).expand(216_000, -1, -1, -1)
    model.initialise([poses])
    expected = torch.linalg.cholesky(torch.ones(11, 11).double() + 1e-3 * torch.eye(11)).inverse().flip(0, 1)
    torch.testing.assert_close(model.whitening, expected.float(), atol=0.01, rtol=0)
