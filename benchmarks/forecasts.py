"""The delay of one live forecast, from a tracker's raw poses and a 1080p frame."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
import plain
from inputs import Inputs
from measure import Case
from training import NAMES

from posecast.pipeline import prepare
from posecast.pipeline.datasets import kinect
from posecast.pipeline.vision.weights import DEFAULT_BACKBONE


def cases(inputs: Inputs) -> Iterator[Case]:
    from posecast.forecast import Forecaster
    from posecast.train import train

    # One clip for training and another for validation are enough to start a gated run.
    files, skeletons = inputs.work / "live", inputs.members(".skeleton")
    files.mkdir()
    for performer, (name, video) in zip((1, 6), inputs.videos().items(), strict=False):
        (files / f"S001C001P00{performer}R001A001_rgb.avi").write_bytes(video)
        (files / f"S001C001P00{performer}R001A001.skeleton").write_bytes(skeletons[f"{name[:20]}.skeleton"])
    prepare(inputs.cache, "ntu", [files], name="live", device="cpu", **inputs.backbone())
    for model, gate in (("traj-gcn", None), ("msr-gcn", None), ("msr-gcn", "p1")):
        run = inputs.work / f"{model}-{gate}"
        train(inputs.cache, "ntu", run, name="live", model=model, iaa=gate, steps=1, device="cpu")
        Forecaster.load(run)
        title = f"Forecast one window, {NAMES[model]}" + (", gate P1 x 2, with a 1080p frame" if gate else "")
        yield Case(title, "ms", *(partial(side, inputs, run) for side in (ours, eager)), warm_up=5)
    for model in ("joint-mixer", "tim", "irb", "simlpe"):
        train(inputs.cache, "ntu", run := inputs.work / model, name="live", model=model, steps=1, device="cpu")
        Forecaster.load(run)
        against = partial(eager, inputs, inputs.work / "msr-gcn-None") if model == "joint-mixer" else None
        title = f"Forecast one window, {model}" + (", against MSR-GCN" if against else "")
        yield Case(title, "ms", partial(ours, inputs, run), against, warm_up=5)


def live_input(inputs: Inputs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 12 poses of 25 joints, a frame, and the last pose's pixels."""
    import av

    parsed = next(iter(inputs.stored("parse", name="live").values()))
    with av.open(io.BytesIO(next(iter(inputs.videos().values())))) as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    rows = next(iter(inputs.stored("select", name="live").values()))["row"][20:32]
    return parsed["positions"][rows], frame, parsed["pixels"][rows[-1]]


def ours(inputs: Inputs, run):
    from posecast.forecast import Forecaster

    model, (poses, frame, pixels) = Forecaster.load(run, device="cpu"), live_input(inputs)
    return 1, lambda: model.predict(poses, frame, pixels=pixels)


def eager(inputs: Inputs, folder):
    """Run the model as published, which for MSR-GCN computes all four scales."""
    import timm
    import torch
    from PIL import Image

    from posecast.train.network import load_network
    from posecast.train.run import Run

    run, (poses, frame, pixels) = Run.open(folder), live_input(inputs)
    model, kept = (
        plain.as_published(load_network(run).model),
        [kinect.recorded().index(joint) for joint in run.skeleton.joints],
    )
    backbone = timm.create_model(DEFAULT_BACKBONE, num_classes=0).eval() if run.image_size else None

    @torch.no_grad()
    def forecast() -> np.ndarray:
        observed, vector = torch.from_numpy(poses[None, :, kept] - poses[-1, 0]), None
        if backbone:
            left, top = ((pixels.min(axis=0) + pixels.max(axis=0)) / 2 - 450).round().tolist()
            vector = backbone(torch.from_numpy(plain.network_input(Image.fromarray(frame), left, top)))
        if run.settings.model != "msr-gcn":
            return model(observed, vector)[0].numpy() + poses[-1, 0]
        scales = [observed, *(model.pooling @ observed).split(model.coarse_joints, dim=2)]
        return model.windows(scales, vector)[0][0, 12:].numpy() + poses[-1, 0]

    return 1, forecast
