"""A run folder, which holds all that is needed to resume, score and forecast. Opening a run executes no stored code."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from posecast.core.errors import PosecastError
from posecast.core.files import check_format, write_atomically
from posecast.core.hashing import fingerprint
from posecast.motion.skeleton import Skeleton

from .models import MODELS
from .progress import Progress, read_progress
from .scoring.radius import Radius
from .settings import Config, TrainSettings
from .storage import migration
from .storage.tensors import BEST, PLAIN_FOLDER, RADIUS, read_metadata, read_tensors

FORMAT = 5
RUN_FILE = "run.json"
PRETRAINED = Path(__file__).with_name("pretrained") / "weights"


class LengthChange(NamedTuple):
    """Up to `step`, the run's learning rates were those of a cycle schedule over `epochs` and `steps`."""

    step: int
    epochs: int
    steps: int | None


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run folder and its run.json. A `Run` can be used wherever a path can."""

    folder: Path
    format: int = FORMAT
    settings: TrainSettings
    options: dict[str, Any]
    model_code: str | None = None
    init_weights: str | None = None
    batch_size_given: bool = False
    length_changes: list[LengthChange] = field(default_factory=list)
    weights: str = BEST  # the file with the weights that are used for forecasting
    uses_images: bool = False  # whether those weights are given images
    chosen_at_step: int | None = None  # when --fuse-images last chose `weights` and `uses_images`
    future: int  # the number of forecast frames; an autoregressive model covers at least the prepared future
    parameters: int | None = None
    dataset: str
    skeleton: Skeleton
    fps: float
    up: str | None = None  # the up axis of the input poses
    weights_up: str | None = None  # the up axis of the poses that the weights were first trained on
    bones_mm: float | None = None  # the summed length of a typical body's bones, by which wrong units are noticed
    handedness: int = 0  # 1 if its poses are in right-handed axes, -1 if they are mirrored, and 0 if that is unknown
    image_size: int = 0
    encoder: dict[str, Any] | None = None  # how its image features were made
    preparation: dict[str, Any]  # the settings that its shards were made with
    description: dict[str, Any] = field(default_factory=dict)  # the description of a user's own recordings
    shards: str | None = None  # the preparation's folder
    missing: str | None = None  # what the preparation lacked
    fingerprint: str  # a hash of the training and validation windows

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        """Open a run of any released format. The name "pretrained" stands for the weights in the package."""
        path = Path(PRETRAINED if os.fspath(folder) == "pretrained" else folder, RUN_FILE)
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored["format"], FORMAT, path)
            stored = migration.migrate(stored, path.parent) if stored["format"] < FORMAT else stored
            run = msgspec.convert(stored | {"folder": path.parent}, cls)
            if not run.is_own_model and run.settings.model not in MODELS:  # any other name would be imported
                raise ValueError(f"there is no built-in model {run.settings.model!r}")
            return run
        except (FileNotFoundError, NotADirectoryError):
            raise PosecastError(f"{folder} is not a run: it has no {RUN_FILE}") from None
        except (KeyError, TypeError, ValueError) as error:
            raise PosecastError(f"{path} is damaged: {error}") from None

    def save(self) -> None:
        stored = {key: value for key, value in asdict(self).items() if key != "folder"}
        write_atomically(self.folder / RUN_FILE, json.dumps(stored, indent=1).encode())

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return "pretrained" if self.folder == PRETRAINED else str(self.folder)

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    @property
    def reference(self) -> str:
        """This name opens the run from any working folder."""
        return "pretrained" if self.folder == PRETRAINED else str(self.folder.absolute())

    @property
    def config(self) -> Config:
        hashes = {"model_code": self.model_code, "init_weights": self.init_weights}
        return Config(settings=self.settings, options=self.options, takes_images=bool(self.image_size), **hashes)

    @property
    def observed(self) -> int:
        return self.settings.observed

    @property
    def is_own_model(self) -> bool:
        return self.model_code is not None

    @property
    def needs_images(self) -> bool:
        return self.uses_images and not self.settings.fuse_images

    @property
    def has_weights(self) -> bool:
        return (self.folder / self.weights).exists()

    @property
    def weights_path(self) -> Path:
        if not self.has_weights:
            state = "has gone, or was discarded by a sweep" if self.progress().step else "is not trained yet"
            raise PosecastError(f"{self / self.weights} {state}: restore it, or run the run's `posecast train` command")
        return self.folder / self.weights

    @property
    def weights_id(self) -> str:
        """This hash identifies the kept weights."""
        checksums = read_metadata(self.weights_path)["crc32"]
        return fingerprint({name: value for name, value in checksums.items() if name.startswith("model.")})

    def kept_epochs(self) -> list[Path]:
        """Return the weights files that --keep-epochs saved for the forecasting network, oldest first."""
        return sorted((self / self.weights).parent.glob("epoch-*.safetensors"))[::-1][: self.settings.keep_epochs][::-1]

    def discard_weights(self) -> None:
        """Delete all weights. The settings and the history remain."""
        for pattern in ("*.safetensors", "*.onnx"):
            for path in [*self.folder.glob(pattern), *(self / PLAIN_FOLDER).glob(pattern)]:
                path.unlink()

    def progress(self) -> Progress:
        return read_progress(self.folder)

    @property
    def is_finished(self) -> bool:
        progress = self.progress()
        has_chosen = not self.settings.fuse_images or self.chosen_at_step == progress.step
        return has_chosen and bool(progress.finished(self.settings))

    @property
    def notes(self) -> list[str]:
        """Return caveats for the run's scores that its settings do not show, such as incomplete training data."""
        notes = [f"{self} was trained on an incomplete preparation: {self.missing}"] if self.missing else []
        for step, epochs, steps in self.length_changes:
            length = f"--epochs {epochs} --steps {steps}" if steps else f"--epochs {epochs}"
            notes.append(f"{self} had the learning rates of {length} until step {step}, unlike a fresh run.")
        if self.settings.fuse_images and self.chosen_at_step is None:
            notes.append(f"{self} has no record of whether its image helps: its `posecast train` command makes one.")
        if self.init_weights and self.has_weights and self.weights_id == self.init_weights:
            notes.append(f"{self} keeps the weights that it started from, since fine-tuning has not improved on them.")
        return notes

    def radius(self, with_image: bool = True) -> Radius | None:
        """Return the model of the forecasts' 90% error radius, if one was fitted for the kept weights."""
        if not (self / RADIUS).exists():
            return None
        is_current = read_metadata(self / RADIUS).get("weights") == self.weights_id
        if not (is_current or (self.format < FORMAT and migration.has_radius(self.folder, self.future))):
            return None
        kind = "image" if with_image and self.uses_images else "pose"
        arrays = read_tensors(self / RADIUS, f"radius.{kind}.")
        return Radius(**arrays) if arrays else None


def is_finished(folder: str | os.PathLike[str], settings: TrainSettings | None = None) -> bool:
    """Return whether `folder` holds a run that has ended, by its own epochs and steps or by those of `settings`."""
    try:
        run = Run.open(folder)
        return (replace(run, settings=settings) if settings else run).is_finished
    except PosecastError:
        return False
