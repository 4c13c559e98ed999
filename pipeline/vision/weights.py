"""Where converted networks are kept, and how a weights file is identified."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...cache.errors import SettingsError
from ...cache.settings import flag


def models_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "posecast")
    return Path(os.environ.get("POSECAST_MODELS") or default).expanduser()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pin_file(key: str, values: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The absolute path and the hash of the file that setting `key` names. A stored one may have gone."""
    path = Path(values[key]).expanduser().resolve()
    if not values[key]:
        return {f"{key}_sha256": ""}
    if path.is_file():
        return {key: str(path), f"{key}_sha256": file_sha256(path)}
    if str(path) != stored.get(key):
        raise SettingsError(f"{flag(key)} {path} is not a file")
    return {key: str(path), f"{key}_sha256": stored[f"{key}_sha256"]}
