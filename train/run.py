"""A run folder: all that is needed to resume, score and forecast. It holds no pickle. See docs/training.md."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from posecast.core.errors import PosecastError
from posecast.core.files import check_format, write_atomically, writing
from posecast.core.hashing import checksum
from posecast.experiments.results import is_scored
from posecast.motion.skeleton import Skeleton

from .ema import Average
from .models import model_class
from .models.model import Model
from .progress import BLIND, CHECKPOINT, TWIN, Progress
from .scoring.radius import Radius
from .settings import TrainSettings

FORMAT = 4
BEST, RADII = "best.safetensors", "radius.safetensors"
POSE, IMAGE = "pose", "image"  # forecasts from the poses alone, and with the image


@dataclass(frozen=True, kw_only=True)
class Run:
    folder: Path
    settings: TrainSettings
    dataset: str
    skeleton: Skeleton
    fps: float
    preparation: dict[str, Any]  # the settings that its shards were made with
    encoder: dict[str, Any] | None  # of its image vectors
    image_size: int
    fingerprint: str  # of its training and validation windows
    # Format 1 lacks these.
    description: dict[str, Any] = field(default_factory=dict)  # of a user's own recordings
    shards: str | None = None  # the preparation's folder, where a report looks first
    bones_mm: float | None = None  # the summed length of a typical body's bones, to tell wrong units by

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        path = Path(folder, "run.json")
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored.pop("format"), FORMAT, path)
            stored |= {"settings": TrainSettings(**stored["settings"]), "skeleton": Skeleton(**stored["skeleton"])}
            return cls(folder=Path(folder), **stored)
        except (FileNotFoundError, NotADirectoryError):
            raise PosecastError(f"{folder} is not a run: it has no run.json") from None
        except (KeyError, TypeError, ValueError) as error:
            raise PosecastError(f"{path} is damaged: {error}") from None

    def save(self) -> None:
        stored = {key: value for key, value in asdict(self).items() if key != "folder"}
        write_atomically(self.folder / "run.json", json.dumps({"format": FORMAT} | stored, indent=1).encode())

    @property
    def observed(self) -> int:
        assert self.settings.observed
        return self.settings.observed

    @property
    def future(self) -> int:
        """The frames that it forecasts. A model that rolls out covers at least the prepared future."""
        assert self.settings.future
        return max(self.settings.future, self.preparation["future"] * model_class(self.settings.model).rolls_out)

    @property
    def needs_images(self) -> bool:
        return bool(self.image_size and self.settings.iaa)

    @property
    def uses_images(self) -> bool:
        """A run that can do without them does so, unless they helped on its validation windows."""
        return self.needs_images or (self.settings.fuse_images and IMAGE in self.radii())

    @property
    def twin(self) -> Self:
        """The plain run that one with --fuse-images must beat, or else forecasts with."""
        settings = replace(self.settings, fuse_images=False, control=None)
        return replace(self, folder=self.folder / TWIN, settings=settings, image_size=0)

    def owner(self, weights: Path) -> Self:
        """The run that trained them: this one, or its twin."""
        return self.twin if weights.parent == self.folder / TWIN else self

    def radii(self) -> dict[str, Radius]:
        """For `POSE`, `IMAGE` or both. Empty unless they were calibrated since the run's last step."""
        if not (self.folder / RADII).exists():
            return {}
        try:
            tensors, then = _read(self.folder / RADII, "radius.")
        except PosecastError as error:
            raise PosecastError(f"{error}. Delete it, and the run's `posecast train` command makes it again") from None
        frames = min(len(tensor) for name, tensor in tensors.items() if name.endswith("slopes"))
        if then.step != self.progress().step or frames < self.future:
            return {}
        kinds = {name.partition(".")[0] for name in tensors}
        return {kind: Radius(*(tensors[f"{kind}.{part}"] for part in Radius._fields)) for kind in kinds}

    def save_radii(self, radii: Mapping[str, Radius]) -> None:
        tensors = {f"radius.{kind}.{part}": t for kind in radii for part, t in radii[kind]._asdict().items()}
        _write(self.folder / RADII, tensors, self.progress())

    def forget_radii(self) -> None:
        with writing(self.folder):
            (self.folder / RADII).unlink(missing_ok=True)

    def progress(self) -> Progress:
        if self.has_weights and not _has_weights(self.folder):  # only its twin has begun
            return Progress()
        return _read(last if (last := self.folder / CHECKPOINT).exists() else self.best_weights(), None)[1]

    def require_same_body(self, skeleton: Skeleton, fps: float) -> None:
        if (self.skeleton.joints, self.skeleton.root, self.fps) != (skeleton.joints, skeleton.root, fps):
            raise PosecastError(
                f"{self.folder} was trained on {self.dataset}, which has another skeleton or frame rate"
            )

    def new_model(self, future: int | None = None) -> Model:
        settings = replace(self.settings, future=future or self.settings.future)
        return model_class(settings.model)(settings, self.skeleton, self.image_size)

    def load_model(self, weights: Path | None = None, future: int | None = None) -> Model:
        """The trained model in evaluation mode, by default with the weights that the run keeps."""
        weights = weights or self.kept_weights()
        model = self.owner(weights).new_model(future)
        model.load_state_dict(_read(weights, "model.")[0])
        return model.eval()

    @property
    def has_weights(self) -> bool:
        return _has_weights(self.folder) or _has_weights(self.folder / TWIN)

    def kept_weights(self) -> Path:
        """Those that it forecasts with."""
        return self.plain_weights() if self.settings.fuse_images and not self.uses_images else self.best_weights()

    def plain_weights(self) -> Path:
        """The best that a run with --fuse-images has for ignoring them."""
        twin, blind = self.twin, self.folder / BLIND
        if blind.exists() and not (twin.has_weights and twin.progress().step >= _read(blind, None)[1].step):
            return blind if self.settings.keep == "best" else self.best_weights()
        if not twin.has_weights and self.progress().epoch:
            raise PosecastError(f"{twin.folder} has gone: restore it, or run the run's `posecast train` command again")
        return (twin if twin.has_weights else self).best_weights()

    def best_weights(self) -> Path:
        """The best epoch's, unless the run stopped within an epoch at a better point still."""
        best, last = self.folder / BEST, self.folder / CHECKPOINT
        if not _has_weights(self.folder):
            if is_scored(self.folder):
                raise PosecastError(f"the weights of {self.folder} were discarded by its sweep")
            raise PosecastError(f"{self.folder} has no weights yet: run `posecast train` to go on with it")
        if not last.exists() or not best.exists():
            return last if last.exists() else best
        progress = _read(last, None)[1]
        better = progress.is_validated and progress.history[-1]["val_loss"] < (progress.best_loss or 0)
        return last if better or self.settings.keep == "last" else best

    def epoch_weights(self) -> list[Path]:
        """Those that --keep-epochs has kept, oldest first."""
        return sorted(self.folder.glob("epoch-*.safetensors"))[::-1][: self.settings.keep_epochs][::-1]

    def kept_epochs(self) -> list[Path]:
        """The `epoch_weights` of the network that it forecasts with."""
        return self.owner(self.kept_weights()).epoch_weights()

    def save_epoch(self, model: Model, progress: Progress) -> None:
        if not progress.stalls:
            _write(self.folder / BEST, _named("model.", model.state_dict()), progress)
        if self.settings.keep_epochs:
            path = self.folder / f"epoch-{progress.epoch:05d}.safetensors"
            _write(path, _named("model.", model.state_dict()), progress)
            with writing(self.folder):
                for old in set(self.folder.glob("epoch-*.safetensors")) - set(self.epoch_weights()):
                    old.unlink()

    def save_checkpoint(
        self, model: Model, optimiser: torch.optim.Optimizer, average: Average, progress: Progress
    ) -> None:
        """Call it with the average applied."""
        tensors = _named("model.", model.state_dict()) | _named("unaveraged.", average.other)
        for number, state in optimiser.state_dict()["state"].items():
            tensors |= _named(f"adam.{number}.", state)
        _write(self.folder / CHECKPOINT, tensors, progress)
        rows = "".join(json.dumps(row) + "\n" for row in progress.history)
        write_atomically(self.folder / "metrics.jsonl", rows.encode())

    def resume(self, model: Model, optimiser: torch.optim.Optimizer, average: Average) -> Progress | None:
        """Load the checkpoint into these, if there is one."""
        path = self.folder / CHECKPOINT
        if not path.exists():
            if (self.folder / "metrics.jsonl").exists():
                raise PosecastError(f"{path} has gone, so this run cannot go on: choose a new --out")
            return None
        weights, progress = _read(path, "model.")
        model.load_state_dict(weights)
        average.other = _read(path, "unaveraged.")[0]
        average.swap()
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in _read(path, "adam.")[0].items():
            number, name = key.split(".")
            state.setdefault(int(number), {})[name] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return progress


def _has_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in (BEST, CHECKPOINT))


def _named(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _write(path: Path, tensors: dict[str, Tensor], progress: Progress) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    crcs = {name: checksum(tensor.numpy()) for name, tensor in tensors.items()}
    about = {"progress": json.dumps(asdict(progress)), "crc32": json.dumps(crcs)}
    write_atomically(path, safetensors.torch.save(tensors, about))


def _read(path: Path, prefix: str | None) -> tuple[dict[str, Tensor], Progress]:
    """The verified tensors whose names start with `prefix`, without it, and the progress at that time."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            crcs, tensors = json.loads(file.metadata()["crc32"]), {}
            for name in crcs:
                if prefix and name.startswith(prefix):
                    tensor = tensors[name.removeprefix(prefix)] = file.get_tensor(name)
                    if checksum(tensor.numpy()) != crcs[name]:
                        raise ValueError(f"{name} has a wrong checksum")
            return tensors, Progress(**json.loads(file.metadata()["progress"]))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PosecastError(f"{path} is damaged: {error}") from None
