"""This module identifies, locates and downloads the weights of the backbone and the detector."""

import hashlib
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.hashing import fingerprint
from posecast.core.settings import flag

DEFAULT_BACKBONE, DEFAULT_INPUT_PX = "efficientnet_b3.ra2_in1k", 300
DEFAULT_ENCODER = {"backbone": DEFAULT_BACKBONE, "backbone_weights_sha256": "", "input_px": DEFAULT_INPUT_PX}
DETECTOR_NAME = re.compile(r"yolov5[nsmlx]6?u?")
CLASSIC_URL = "https://github.com/ultralytics/yolov5/releases/download/v7.0"
U_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def models_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "posecast")
    return Path(os.environ.get("POSECAST_MODELS") or default).expanduser().absolute()


def pin_weights(values: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Resolve the weights in the settings `values` to file hashes and tagged names. `stored` are earlier settings."""
    pinned = {"backbone_weights_sha256": "", "detector_sha256": ""}
    if values["backbone_weights"]:
        pinned |= _pin_file("backbone_weights", "a file", values, stored)
    name = values["detector"].removesuffix(".pt")
    if DETECTOR_NAME.fullmatch(name) and not Path(values["detector"]).is_file():
        pinned["detector"] = name
    else:
        pinned |= _pin_file("detector", "a file or a YOLOv5 name", values, stored)
    if values["backbone"] not in (DEFAULT_BACKBONE, stored.get("backbone")):
        pinned["backbone"] = _tagged_name(values["backbone"])
    return pinned


def encoder_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that determine an image's vector. A weights file is identified by its hash, not its path."""
    return {key: settings[key] for key in DEFAULT_ENCODER}


def detector_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"detector": settings["detector_sha256"] or settings["detector"]}


def converted_path(identity: Mapping[str, Any]) -> Path:
    return models_folder() / f"{fingerprint(dict(identity))}.onnx"


def has_encoder(settings: Mapping[str, Any]) -> bool:
    """Return whether the image backbone's weights, or their ONNX conversion, are already on this machine."""
    return converted_path(encoder_identity(settings)).exists() or has_backbone_file(settings)


def has_backbone_file(settings: Mapping[str, Any]) -> bool:
    """Return whether the backbone's weights file is on disk. A GPU needs that file, and cannot use the ONNX export."""
    file = settings["backbone_weights"] or downloaded_backbone(settings["backbone"])
    return bool(file and Path(file).exists())


def has_detector(settings: Mapping[str, Any]) -> bool:
    return converted_path(detector_identity(settings)).exists() or _detector_path(settings).exists()


def downloaded_backbone(name: str) -> str | None:
    """Return the backbone's file in the Hugging Face cache. Left to itself, timm would ask the hub each time."""
    _turn_off_hub_telemetry()
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(f"timm/{name}", "model.safetensors")
    return found if isinstance(found, str) else None


def import_timm() -> Any:
    _turn_off_hub_telemetry()
    import timm

    return timm


def detector_file(settings: Mapping[str, Any]) -> Path:
    """Return the path of the detector's checkpoint, downloading it first if it is given by name and is not on disk."""
    path, name = _detector_path(settings), settings["detector"]
    if not settings["detector_sha256"] and not path.exists():
        import pooch

        url = f"{U_URL if name.endswith('u') else CLASSIC_URL}/{name}.pt"
        try:
            pooch.retrieve(url, None, path.name, path.parent)  # its publisher lists no hashes
            if not zipfile.is_zipfile(path):
                path.unlink()
                raise OSError("the server sent no checkpoint: the downloaded file is not a PyTorch zip archive")
        except OSError as error:
            raise PosecastError(
                f"cannot fetch {url} ({error}). On a machine with network, run `posecast fetch pku --detector "
                f"{name}`; or give --detector FILE; or crop without a detector with --crop-source projection."
            ) from None
    return path


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _turn_off_hub_telemetry() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # huggingface_hub reads it when first imported


def _tagged_name(backbone: str) -> str:
    """Turn `efficientnet_b3` into `efficientnet_b3.ra2_in1k`: timm's default weights may change, a tag's do not."""
    try:
        config = import_timm().models.get_pretrained_cfg(backbone, allow_unregistered=False)
    except RuntimeError as error:
        raise SettingsError(f"--backbone {backbone} is not in timm.list_pretrained(): {error}") from None
    return f"{config.architecture}.{config.tag}" if config.tag else backbone


def _detector_path(settings: Mapping[str, Any]) -> Path:
    return Path(settings["detector"]) if settings["detector_sha256"] else models_folder() / f"{settings['detector']}.pt"


def _pin_file(key: str, expected: str, values: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """Return the absolute path and the hash of the file that setting `key` names. A deleted file keeps its old hash."""
    path = Path(values[key]).expanduser().resolve()
    if path.is_file():
        return {key: str(path), f"{key}_sha256": file_sha256(path)}
    if str(path) != stored.get(key):
        raise SettingsError(f"{flag(key)} {values[key]} is not {expected}")
    return {key: str(path), f"{key}_sha256": stored[f"{key}_sha256"]}
