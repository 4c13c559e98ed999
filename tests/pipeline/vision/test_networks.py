"""Fetching, converting and running the backbone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from made import write

from posecast.core.devices import Machine
from posecast.pipeline.synthetic.people import lower_oneself, random_stance
from posecast.pipeline.synthetic.scenes import draw_frames
from posecast.pipeline.vision import network, weights
from posecast.pipeline.vision.images import resize


def test_fetch_is_not_ready_with_only_the_converted_network(cli, tiny_backbone, tmp_path, monkeypatch):
    hub = tmp_path / "models--timm--test_resnet.r160_in1k"
    file = f"snapshots/{'0' * 40}/model.safetensors"
    write(hub, {"refs/main": b"0" * 40, file: Path(tiny_backbone[3]).read_bytes()})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    words = ["fetch", "ntu", "--backbone", "test_resnet", "--input-px", "32"]
    assert "is ready" in cli(*words)
    (hub / file).unlink()
    assert "is ready" not in cli(*words, status=1)


def test_a_damaged_converted_network_is_made_again_and_no_usage_report_is_sent(cli, tiny_backbone):
    settings = {"backbone": "test_resnet.r160_in1k", "input_px": 64}
    settings["backbone_weights_sha256"] = weights.file_sha256(Path(tiny_backbone[3]))
    path = weights.converted_path(settings)
    write(path.parent, {path.name: b"half a file"})
    assert "converted again" in cli("fetch", "ntu", *tiny_backbone)
    script = f"""
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(3))
before = dict(os.environ)
from posecast.core.devices import Machine
from posecast.pipeline.vision.network import load_encoder
from posecast.pipeline.vision.cpu import MixedPrecisionNetwork
assert os.environ == before
assert load_encoder({settings}, Machine(device="cpu")).size == (64, 64)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
with open({str(path)!r}, "rb") as file:
    assert MixedPrecisionNetwork(file.read(), "", 1, 1).size == (64, 64)
assert "torch" not in sys.modules and not any(name.startswith("openvino_telemetry.") for name in sys.modules)
"""
    kept = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", script], check=True, env=kept)


def test_mixed_precision_keeps_the_cosine_on_dark_and_half_black_images(samples, caplog):
    import torch

    settings = weights.DEFAULT_ENCODER | {"backbone_weights": ""}
    random = np.random.default_rng(0)
    stance = random_stance(random, 1)
    scene = next(draw_frames(lower_oneself(stance, True, random, 1), stance, True, random))[100:1000, 500:1400]
    image = resize(scene, (300, 300)) + random.integers(0, 12, (300, 300, 3), np.uint8)
    images = np.stack([image, image // 6, image // 20, image // 4 + 180, image * (np.arange(300) < 150)[:, None]])
    ours = np.stack([*network.load_encoder(settings, Machine(device="cpu")).map(np.asarray, images)])
    assert weights.converted_path(weights.DEFAULT_ENCODER).exists(), caplog.text  # else it ran in torch
    with torch.no_grad():
        expected = network.build_backbone(settings).eval()(torch.from_numpy(images))
    cosines = torch.cosine_similarity(torch.from_numpy(ours), expected)
    assert cosines.min() >= 0.999, cosines
