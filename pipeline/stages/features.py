"""Stage 6: an image vector for each cropped frame.

A row holds a `frame` of the clip, the `video_frame` that shows it, the `box` that was cut from that and its float16
`features`. Rows are kept by frame: only frames that are new, or whose box has moved, are encoded.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from posecast.core.arrays import Arrays
from posecast.core.devices import Machine
from posecast.core.settings import Settings, setting
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import RawFile, SourceGoneError
from posecast.pipeline.vision.frame_matching import same_timeline, timeline
from posecast.pipeline.vision.network import Network, load_encoder, once
from posecast.pipeline.vision.weights import DEFAULT_BACKBONE, DEFAULT_INPUT_PX, encoder_identity

from .stage import Clip, Stage

log = logging.getLogger(__name__)

ROWS = ("frame", "video_frame", "box", "features")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    backbone: str = setting(DEFAULT_BACKBONE, "Any pretrained timm model, by name.")
    backbone_weights: str = setting("", "A timm checkpoint file for the backbone.  [default: from huggingface.co]")
    input_px: int = setting(
        DEFAULT_INPUT_PX, "Side that crops are resized to, unless the backbone has a fixed one.", low=32, high=2048
    )


def encode_crops(
    encoder: Callable[[], Network], dataset: Dataset, file: RawFile, crops: Arrays, notes: set[str] | None = None
) -> Arrays:
    """Encode the `crops` that the video has a frame for. `notes` holds the warnings already logged, to skip them."""
    from posecast.pipeline.vision.images import encode_boxes
    from posecast.pipeline.vision.video import open_video

    with open_video(file, crops, dataset) as video:
        if video.note and video.note not in (notes := set() if notes is None else notes):
            notes.add(video.note)
            log.warning("%s: %s", file, video.note)
        frames, boxes = (crops[name][video.covers(crops["frame"])] for name in ("frame", "box"))
        return timeline(crops) | {
            "frame": frames,
            "video_frame": video.numbers[frames].astype("<i4"),
            "box": boxes,
            "features": encode_boxes(encoder(), video, frames, boxes),
            "weights_sha256": np.array([encoder().weights_sha256], "S64"),
        }


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    encode = partial(encode_crops, once(lambda: load_encoder(settings, machine)), dataset, notes=set())

    def work(clip: Clip) -> Arrays:
        crops, file = clip.earlier["crop"], clip.files["video"]
        kept = _still_valid(clip.previous, crops)
        missing = ~np.isin(crops["frame"], kept.get("frame", ()))
        if not missing.any():
            return kept
        try:
            new = encode(file, crops | {key: crops[key][missing] for key in ("frame", "box")})
            if kept and kept["weights_sha256"] != new["weights_sha256"]:
                kept, new = {}, encode(file, crops)
        except SourceGoneError as error:
            error.kept = kept
            raise
        if not len(new["frame"]):
            return kept
        if not kept:
            return new
        order = np.argsort(np.concatenate([kept["frame"], new["frame"]]))
        return new | {name: np.concatenate([kept[name], new[name]])[order] for name in ROWS}

    return Stage(
        work=work,
        reads=("crop",),
        roles=("video",),
        settings=encoder_identity(settings),
        version=2 if dataset.user_named else 1,  # only users' videos have tags, HDR or times of their own
        needs_gpu=True,
        threaded=True,
    )


def _still_valid(previous: Arrays, crops: Arrays) -> Arrays:
    """Return the stored feature rows whose crop box has not moved. Rows of frames not in `crops` are kept for reuse."""
    if not previous or not same_timeline(previous, crops):
        return {}
    previous = {"video_frame": previous["frame"]} | previous  # where it is not stored, row t is frame t
    _, old, new = np.intersect1d(previous["frame"], crops["frame"], assume_unique=True, return_indices=True)
    moved = old[(previous["box"][old] != crops["box"][new]).any(axis=1)]
    if len(moved):  # the skeleton has changed, so the boxes of unwanted frames cannot be trusted either
        valid = np.setdiff1d(old, moved)
        return previous | {name: previous[name][valid] for name in ROWS} if len(valid) else {}
    return previous
