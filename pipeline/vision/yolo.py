"""YOLOv5 checkpoints, classic and `u`, loaded through ultralytics without running pickled code."""

import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from posecast.core.errors import PosecastError

from .weights import file_sha256, models_folder

SIZE = (640, 384)


class Detector(nn.Module):
    """Maps (batch, 384, 640, 3) RGB bytes to (batch, candidates, 5): centre, size and confidence of a person."""

    size = SIZE

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.weights_sha256 = file_sha256(path)
        ultralytics = import_ultralytics()
        try:
            classes = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            self.classic = "models.yolo.Detect" in classes
            checkpoint = _load_classic(path, classes, ultralytics) if self.classic else _load_u(path, ultralytics)
            self.model = (checkpoint.get("ema") or checkpoint["model"]).float().eval().requires_grad_(False)
            for module in self.model.modules():
                if isinstance(module, nn.Upsample):
                    module.recompute_scale_factor = None  # newer than the checkpoints
            names = self.model.names
            self.person = (
                list(names.values() if isinstance(names, dict) else names).index("person") if len(names) > 1 else 0
            )
            if self(torch.zeros(1, SIZE[1], SIZE[0], 3, dtype=torch.uint8)).shape[1] < 1000:
                raise ValueError("its detection head gives too few candidate boxes for YOLOv5")
        except Exception as error:  # a file can be wrong in any way
            raise PosecastError(
                f"{path} is not a YOLOv5 checkpoint with a person class that loads safely "
                f"({type(error).__name__}: {str(error)[:200]})"
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2).float() / 255
        if not self.classic:
            rows = self.model(x)[0]  # (batch, 4 + classes, candidates)
            return torch.cat([rows[:, :4], rows[:, 4 + self.person, None]], dim=1).transpose(1, 2)
        outputs: list[Tensor] = []
        *layers, head = self.model.model
        for layer in layers:  # `f` numbers a layer's inputs, with -1 for the layer before
            sources = [*outputs] or [x]
            outputs.append(layer(sources[layer.f] if isinstance(layer.f, int) else [sources[f] for f in layer.f]))
        scales = zip(head.f, head.m, head.anchors, strict=True)
        return torch.cat([self._decode(outputs[f], conv, anchors) for f, conv, anchors in scales], dim=1)

    def _decode(self, features: Tensor, conv: Any, anchors: Tensor) -> Tensor:
        """Decode one scale of the classic head, for the person class alone. Anchors are in cells."""

        def needed(weights: Tensor) -> Tensor:
            each = weights.unflatten(0, (len(anchors), -1))
            return torch.cat([each[:, :5], each[:, 5 + self.person, None]], dim=1).flatten(0, 1)

        raw = nn.functional.conv2d(features, needed(conv.weight), needed(conv.bias)).float()
        batch, _, rows, columns = raw.shape
        s = raw.reshape(batch, len(anchors), -1, rows, columns).sigmoid()
        stride = SIZE[0] / columns
        ys, xs = (torch.arange(n, device=raw.device) for n in (rows, columns))
        cells = torch.stack(torch.meshgrid(xs, ys, indexing="xy"))
        centre = (2 * s[:, :, :2] - 0.5 + cells) * stride
        size = (2 * s[:, :, 2:4]) ** 2 * anchors[:, :, None, None] * stride
        boxes = torch.cat([centre, size, s[:, :, 4:5] * s[:, :, 5:]], dim=2)
        return boxes.permute(0, 1, 3, 4, 2).reshape(batch, -1, 5)


def import_ultralytics() -> Any:
    """Import ultralytics with analytics and auto-install off and a separate settings folder, and undo its patches."""
    environment, save, open_image, threads = dict(os.environ), torch.save, Image.open, cv2.getNumThreads()
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = str(models_folder() / "ultralytics")
    was_imported = "ultralytics" in sys.modules
    try:
        with np.printoptions(), warnings.catch_warnings():
            import ultralytics.nn.tasks
    except ImportError as error:
        raise PosecastError(
            f"the detector needs the extra yolo ({error}): run `pip install ultralytics-opencv-headless` (AGPL), "
            "or crop without a detector with --crop-source projection"
        ) from None
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        torch.save, Image.open = save, open_image
        cv2.setNumThreads(threads)
    if not was_imported:
        torch.set_printoptions(profile="default")
    return ultralytics


class _Holder(nn.Module):
    """Stands for the classic `Model` and `Detect`, of which only the attributes are used."""


def _load_classic(path: Path, classes: list[str], ultralytics: Any) -> Any:
    homes = {"models.common": ultralytics.nn.modules, "torch.nn.modules": nn}
    allowed = []
    for name in classes:
        module, _, member = name.rpartition(".")
        home = homes.get(module) or homes.get(module.rpartition(".")[0])
        kind = _Holder if module == "models.yolo" else getattr(home, member, None)
        if isinstance(kind, type) and issubclass(kind, nn.Module):
            allowed.append((kind, name))
    with torch.serialization.safe_globals([*allowed]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _load_u(path: Path, ultralytics: Any) -> Any:
    # Under a neutral name, since ultralytics swaps a file named like yolov5s.pt for a download.
    with tempfile.TemporaryDirectory() as folder:
        return ultralytics.nn.tasks.torch_safe_load(str(shutil.copy(path, Path(folder, "w.pt"))), safe_only=True)[0]
