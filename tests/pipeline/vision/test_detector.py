"""Crops that follow a detector's boxes."""

import os
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import made
import numpy as np
import pytest
from made import stored, walk, write

from posecast.pipeline.datasets import kinect
from posecast.pipeline.vision import boxes, weights

PERSON, JACKET = np.array([100, 100, 200, 400, 0.5]), np.array([900, 300, 1000, 400, 0.9])


def test_the_box_on_the_skeleton_is_taken_and_then_held():
    skeletons = np.tile([120.0, 130, 190, 390], (4, 1))
    people = [np.empty((0, 5)), np.stack([JACKET, PERSON]), JACKET[None], np.empty((0, 5))]
    centres, origins = boxes.follow_person(people, skeletons, match=True)
    assert centres.tolist() == [[155, 260], [150, 250], [150, 250], [150, 250]]
    assert origins.tolist() == [boxes.UNDETECTED, boxes.DETECTED, boxes.HELD, boxes.HELD]
    assert boxes.follow_person(people, skeletons, match=False)[0][1:].tolist() == [[950, 350]] * 3


def test_pku_crops_follow_the_matching_box(cli, raw, cache, detector, encoder):
    write(raw, {"0002-L.txt": made.pku_text(walk(50, 0)), "0002-L.avi": made.numbered_video()})
    assert "Warning" not in cli("prepare", "pku", "--raw", raw)
    arrays = stored(cache, "pku")
    expected = boxes.centres(boxes.extents(kinect.project(walk(1) * 1000))) + np.array([10, -10])
    np.testing.assert_allclose(boxes.centres(arrays["crop", "0002-L", "box"]), np.tile(expected, (9, 1)), atol=0.6)
    assert len(arrays["crop", "0002-L", "person"]) == 2 * 9
    assert cli("status", "pku", "--json")["tallies"]["crops on a detected box"] == 9
    cli("prepare", "pku", "--future", "28")
    assert (detector.images, encoder.images) == (11, 11)
    cli("prepare", "pku", "--recipe", "paper")
    assert boxes.centres(stored(cache, "pku")["crop", "0002-L", "box"][0]).tolist() == [1800, 300]


def test_boxes_that_miss_the_skeleton_get_a_warning(cli, raw, detector, encoder):
    write(raw, {"0002-L.txt": made.pku_text(walk(50, 0, x=-2.0)), "0002-L.avi": made.numbered_video()})
    assert "9 of 9 crops had no detection" in cli("prepare", "pku", "--raw", raw)


def test_own_recordings_without_pixels_take_the_most_confident_box(cli, raw, cache, detector, encoder):
    files = {"a.npz": made.npz_bytes(positions=walk()), "a.avi": made.numbered_video()}
    cli(
        "prepare", "clips", "--raw", write(raw, files | {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30)})
    )
    assert boxes.centres(stored(cache, "clips")["crop", "a", "box"][0]).tolist() == [1800, 300]


@pytest.fixture(scope="module")
def u_model(tmp_path_factory):
    """An untrained `u` model, under the file name that ultralytics would swap for a download."""
    import torch

    from posecast.pipeline.vision.yolo import import_ultralytics

    torch.manual_seed(0)
    model = import_ultralytics().nn.tasks.DetectionModel("yolov5n.yaml", verbose=False)
    model.names[0] = "person"
    path = tmp_path_factory.mktemp("u") / "yolov5s.pt"
    torch.save({"model": model}, path)
    return path, model.eval()


@pytest.fixture
def served(tmp_path):
    """The address of a server on loopback that serves the test's folder."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_u_model_fetched_by_name_equals_ultralytics_own(cli, u_model, tiny_backbone, tmp_path, served, monkeypatch):
    import torch

    from posecast.core.devices import Machine
    from posecast.pipeline.vision.network import load_detector

    monkeypatch.setattr(weights, "U_URL", served)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert "cannot fetch" in cli("fetch", "pku", "--detector", "yolov5nu", *tiny_backbone, status=1)
    write(tmp_path, {"yolov5nu.pt": b"<html>Please log in</html>"})
    assert "no checkpoint" in cli("fetch", "pku", "--detector", "yolov5nu", *tiny_backbone, status=1)
    write(tmp_path, {"yolov5nu.pt": u_model[0].read_bytes()})
    cli("fetch", "pku", "--detector", "yolov5nu.pt", *tiny_backbone)
    (tmp_path / "yolov5nu.pt").unlink()
    network = load_detector({"detector": "yolov5nu", "detector_sha256": ""}, Machine())
    image = np.random.default_rng(0).integers(0, 255, (384, 640, 3), np.uint8)
    (found,) = network.map(lambda item: item, [image])
    expected = u_model[1](torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0][0, :5].T.detach()
    np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-4)


def test_ultralytics_stays_offline_and_leaves_the_user_alone(u_model, tmp_path):
    script = f"""
import cv2, numpy, os, pathlib, PIL.Image, sys, torch
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(3))
from posecast.pipeline.vision.yolo import Detector
def state():
    printed = str(numpy.ones(50) / 3), str(torch.ones(50))
    return torch.save, PIL.Image.open, cv2.getNumThreads(), printed, os.environ.get("OMP_NUM_THREADS")
before = state()
Detector(pathlib.Path({str(u_model[0])!r}))
from ultralytics import utils
from ultralytics.utils.events import events
assert not (utils.ONLINE or utils.AUTOINSTALL or events.enabled)
assert state() == before
"""
    home = write(tmp_path, {".config/Ultralytics/settings.json": b"{}"})
    env = {"HOME": str(home)} | {key: os.environ.get(key, "") for key in ("PATH", "PYTHONPATH", "POSECAST_MODELS")}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, cwd=home)
    assert [path.read_bytes() for path in (home / ".config/Ultralytics").iterdir()] == [b"{}"]


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickled_code_in_a_checkpoint_is_not_run(cli, tiny_backbone, tmp_path):
    import torch

    torch.save({"model": MakesAFolder(tmp_path / "ran")}, tmp_path / "bad.pt")
    assert "loads safely" in cli("fetch", "--detector", tmp_path / "bad.pt", *tiny_backbone, status=1)
    assert not (tmp_path / "ran").exists()


def test_a_missing_extra_says_how_to_install_it(cli, tiny_backbone, monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics.nn.tasks", None)
    assert "pip install ultralytics-opencv-headless" in cli("fetch", "pku", *tiny_backbone, status=1)
