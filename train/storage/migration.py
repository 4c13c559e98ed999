"""Migrating runs of formats 1 to 4 to format 5.

Those formats kept a model's options among the settings, and did not record which weights file forecasts.
`migrate` converts in memory, so that a read-only run opens. `upgrade_files` rewrites a run that resumes training.
"""

from pathlib import Path
from typing import Any

from posecast.motion.axes import find_up
from posecast.motion.skeleton import Skeleton
from posecast.train.progress import Progress, read_progress

from .tensors import BEST, CHECKPOINT, PLAIN_FOLDER, RADIUS, read_metadata, read_tensors, write_tensors

BEST_WITHOUT_IMAGE = "best-without-image.safetensors"  # format 3 had this in place of a plain run

GATE = {"iaa": None, "iaa_layers": 2, "dropout": 0.2}
# Each model's options in formats 1 to 4, with the default for an option that was null or absent.
OPTIONS: dict[str, dict[str, Any]] = {
    "joint-mixer": {"width": 64, "blocks": 3, "coefficients": 10, "nearness": 1.0, "dropout": 0.3}
    | {"bottleneck": 8, "hidden": 256, "landmarks": False}
    | dict.fromkeys(("bones", "adjacency", "swiglu", "rotations", "bone_lengths"), False),
    "traj-gcn": GATE | {"width": 256, "blocks": 12, "coefficients": None},
    "msr-gcn": GATE | {"width": None, "coefficients": None, "range_output": False},
    "tim": GATE | {"blocks": 12},
    "irb": GATE | {"blocks": 12, "width": 360, "residual": True},
    "simlpe": {"blocks": 48},
}


def migrate(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the content of an earlier run.json with the keys of format 5."""
    old, model = stored["settings"], stored["settings"]["model"]
    options = {key: default if old.get(key) is None else old[key] for key, default in OPTIONS[model].items()}
    if model == "joint-mixer":
        options["mirror"] = "mirror" in old["augment"]
    settings = {key: value for key, value in old.items() if not any(key in known for known in OPTIONS.values())}
    future = max(old["future"], stored["preparation"]["future"]) if model == "simlpe" else old["future"]
    up = None if stored["dataset"] == "clips" else "y"
    chosen = {"weights": _kept_file(folder, old["keep"]), "uses_images": bool(stored["image_size"])}
    if old.get("fuse_images"):
        chosen = _fused_choice(folder, old["keep"], future)
    up = up or _up_of_mean_pose(folder / str(chosen["weights"]), stored)
    return stored | chosen | {"settings": settings, "options": options, "future": future, "up": up, "weights_up": up}


def has_radius(folder: Path, future: int) -> bool:
    """Return whether an old-format radius was fitted at the run's last step and covers `future` frames."""
    if not (folder / RADIUS).exists():
        return False
    frames = min(len(array) for name, array in read_tensors(folder / RADIUS).items() if name.endswith("slopes"))
    return frames >= future and _progress(folder / RADIUS).step >= read_progress(folder).step


def upgrade_files(folder: Path, weights: str, radius_weights: str | None, keep: str) -> str:
    """Bring a run's own tensors to format 5, and return the new name of the file `weights`.

    A kill between any two writes leaves a run that opens as before. `radius_weights` identifies the weights that the
    radius is of, if it is valid.
    """
    if radius_weights:
        metadata = read_metadata(folder / RADIUS) | {"weights": radius_weights}
        write_tensors(folder / RADIUS, read_tensors(folder / RADIUS), **metadata)
    else:
        (folder / RADIUS).unlink(missing_ok=True)
    if not (folder / CHECKPOINT).exists():
        return weights
    tensors, progress = read_tensors(folder / CHECKPOINT), read_metadata(folder / CHECKPOINT)["progress"]
    if (folder / BEST).exists() and not any(name.startswith("best.") for name in tensors):
        tensors |= {f"best.{name}": array for name, array in read_tensors(folder / BEST, "model.").items()}
        write_tensors(folder / CHECKPOINT, tensors, progress=progress)
    kept = read_tensors(folder / _kept_file(folder, keep), "model.")
    write_tensors(folder / BEST, {f"model.{name}": array for name, array in kept.items()}, progress=progress)
    return weights.replace(CHECKPOINT, BEST)


def _kept_file(folder: Path, keep: str) -> str:
    """Return the name of the weights file that forecasts, even if it is missing, so that no other file replaces it."""
    best, checkpoint = folder / BEST, folder / CHECKPOINT
    if checkpoint.exists():
        return CHECKPOINT if not best.exists() or _progress(checkpoint).keeps_latest(keep) else BEST
    if best.exists() and (folder / RADIUS).exists():
        last = _progress(folder / RADIUS)
        return CHECKPOINT if last.keeps_latest(keep) and last.step > _progress(best).step else BEST
    return BEST


def _fused_choice(folder: Path, keep: str, future: int) -> dict[str, Any]:
    """Return which weights an old --fuse-images run chose. It chose images if its radius has an "image" part."""
    plain, without_image, own = folder / PLAIN_FOLDER, folder / BEST_WITHOUT_IMAGE, _kept_file(folder, keep)
    is_chosen = has_radius(folder, future)
    step = read_progress(folder).step
    is_discarded = step > 0 and not any(folder.glob("*.safetensors"))
    choice: dict[str, Any] = {"chosen_at_step": step if is_chosen or is_discarded else None}
    if is_chosen and read_tensors(folder / RADIUS, "radius.image."):
        return choice | {"weights": own, "uses_images": True}
    if without_image.exists() and read_progress(plain).step < _progress(without_image).step:
        return choice | {"weights": BEST_WITHOUT_IMAGE if keep == "best" else own, "uses_images": False}
    return choice | {"weights": f"{PLAIN_FOLDER}/{_kept_file(plain, keep)}", "uses_images": False}


def _up_of_mean_pose(weights: Path, stored: dict[str, Any]) -> str | None:
    """Infer the up axis from the mean pose in a joint mixer's weights. Other models store no pose, and give None."""
    if stored["settings"]["model"] != "joint-mixer" or not weights.exists():
        return None
    pose, description = read_tensors(weights, "model.mean_pose")[""], stored["description"]
    return find_up(pose[None], Skeleton(**stored["skeleton"]), description.get("head"), description.get("foot"))


def _progress(path: Path) -> Progress:
    return Progress(**read_metadata(path)["progress"])
