"""Which weights a setting means, where they are kept, and fetching them by name."""

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import write_atomically
from posecast.core.hashing import fingerprint
from posecast.core.settings import flag

log = logging.getLogger(__name__)

DEFAULT_BACKBONE = "efficientnet_b3.ra2_in1k"
DETECTOR_NAME = re.compile(r"yolov5[nsmlx]6?u?")
CLASSIC_URL = "https://github.com/ultralytics/yolov5/releases/download/v7.0"
U_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def models_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "posecast")
    return Path(os.environ.get("POSECAST_MODELS") or default).expanduser().absolute()


def pin_weights(values: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out which weights the settings mean, so that equal settings always give equal results."""
    pinned = {"backbone_weights_sha256": "", "detector_sha256": ""}
    if values["backbone_weights"]:
        pinned |= _pin_file("backbone_weights", values, stored)
    name = values["detector"].removesuffix(".pt")
    if DETECTOR_NAME.fullmatch(name) and not Path(values["detector"]).is_file():
        pinned["detector"] = name
    else:
        pinned |= _pin_file("detector", values, stored)
    if values["backbone"] not in (DEFAULT_BACKBONE, stored.get("backbone")):
        from .backbone import full_name

        pinned["backbone"] = full_name(values["backbone"])
    return pinned


def encoder_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What decides an image's vector. A weights file counts by its content, not by where it lies."""
    return {key: settings[key] for key in ("backbone", "backbone_weights_sha256", "input_px")}


def detector_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"detector": settings["detector_sha256"] or settings["detector"]}


def converted_path(identity: Mapping[str, Any]) -> Path:
    return models_folder() / f"{fingerprint(dict(identity))}.onnx"


def downloaded_backbone(name: str) -> str | None:
    """Its file in the Hugging Face cache. Left to itself, timm would ask the hub each time."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(f"timm/{name}", "model.safetensors")
    return found if isinstance(found, str) else None


def has_encoder(settings: Mapping[str, Any]) -> bool:
    """Whether the backbone loads with no network."""
    file = settings["backbone_weights"] or downloaded_backbone(settings["backbone"])
    return converted_path(encoder_identity(settings)).exists() or bool(file and Path(file).exists())


def has_detector(settings: Mapping[str, Any]) -> bool:
    return converted_path(detector_identity(settings)).exists() or _detector_path(settings).exists()


def detector_file(settings: Mapping[str, Any]) -> Path:
    """The checkpoint, fetched first if it is named and not here yet."""
    from http.client import HTTPException
    from urllib.request import urlopen

    path, name = _detector_path(settings), settings["detector"]
    if not settings["detector_sha256"] and not path.exists():
        url = f"{U_URL if name.endswith('u') else CLASSIC_URL}/{name}.pt"
        log.info("fetching %s", url)
        try:
            with urlopen(url, timeout=30) as response:
                content = response.read()
            if not content.startswith(b"PK"):
                raise OSError("the answer is no checkpoint")
        except (OSError, HTTPException) as error:
            raise PosecastError(
                f"cannot fetch {url} ({error}). On a machine with network, run `posecast fetch pku --detector "
                f"{name}`; or give --detector FILE; or do without it with --crop-source projection."
            ) from None
        write_atomically(path, content)
    return path


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _detector_path(settings: Mapping[str, Any]) -> Path:
    return Path(settings["detector"]) if settings["detector_sha256"] else models_folder() / f"{settings['detector']}.pt"


def _pin_file(key: str, values: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """The absolute path and the hash of the file that setting `key` names. A stored one may have gone."""
    path = Path(values[key]).expanduser().resolve()
    if path.is_file():
        return {key: str(path), f"{key}_sha256": file_sha256(path)}
    if str(path) != stored.get(key):
        raise SettingsError(f"{flag(key)} {values[key]} is not a file" + " or a YOLOv5 name" * (key == "detector"))
    return {key: str(path), f"{key}_sha256": stored[f"{key}_sha256"]}
