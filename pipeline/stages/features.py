"""Stage 6: an image vector for each cropped frame.

A row holds a `frame`, the `box` that was cut from it and its float16 `features`. Rows are kept by frame:
only frames that are new, or whose box has moved, are encoded.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.settings import Settings, setting
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import SourceGoneError
from posecast.pipeline.vision.network import load_encoder, once
from posecast.pipeline.vision.weights import DEFAULT_BACKBONE, encoder_identity

from .stage import Clip, Stage

ROWS = ("frame", "box", "features")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    backbone: str = setting(DEFAULT_BACKBONE, "Any pretrained timm model, by name.")
    backbone_weights: str = setting("", "A timm checkpoint file for the backbone.  [default: from huggingface.co]")
    input_px: int = setting(
        300, "Side in pixels that crops are resized to, unless the backbone has a fixed one.", low=32, high=2048
    )


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    encoder = once(lambda: load_encoder(settings, machine))

    def encode(clip: Clip, frames: Array, boxes: Array) -> Arrays:
        from posecast.pipeline.vision.images import encode_boxes
        from posecast.pipeline.vision.video import open_video

        length = clip.earlier["crop"]["length"]
        with open_video(clip.files["video"], int(length[0]), dataset) as video:
            network = encoder()
            features = encode_boxes(network, video, frames, boxes)
        weights = np.array([network.weights_sha256], "S64")
        return {"frame": frames, "box": boxes, "features": features, "length": length, "weights_sha256": weights}

    def work(clip: Clip) -> Arrays:
        frames, boxes = clip.earlier["crop"]["frame"], clip.earlier["crop"]["box"]
        kept = _still_valid(clip.previous, clip.earlier["crop"])
        missing = ~np.isin(frames, kept.get("frame", ()))
        if not missing.any():
            return kept
        try:
            new = encode(clip, frames[missing], boxes[missing])
            if kept and kept["weights_sha256"] != new["weights_sha256"]:
                return encode(clip, frames, boxes)
        except SourceGoneError as error:
            error.kept = kept
            raise
        if not kept:
            return new
        order = np.argsort(np.concatenate([kept["frame"], new["frame"]]))
        return new | {name: np.concatenate([kept[name], new[name]])[order] for name in ROWS}

    return Stage(work=work, reads=("crop",), roles=("video",), settings=encoder_identity(settings), threaded=True)


def _still_valid(previous: Arrays, crop: Arrays) -> Arrays:
    """The earlier rows, less those whose box has moved. Rows that are not wanted now may be again."""
    if not previous or previous["length"] != crop["length"]:  # the video must be checked against the new length
        return {}
    frames, boxes = crop["frame"], crop["box"]
    _, old, new = np.intersect1d(previous["frame"], frames, assume_unique=True, return_indices=True)
    moved = old[(previous["box"][old] != boxes[new]).any(axis=1)]
    if len(moved):  # the skeleton has changed, so the boxes of unwanted frames cannot be trusted either
        valid = np.setdiff1d(old, moved)
        return previous | {name: previous[name][valid] for name in ROWS} if len(valid) else {}
    return previous
