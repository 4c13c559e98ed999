"""The windows that a run learns from."""

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.core.hashing import fingerprint
from posecast.train.settings import TrainSettings


def learning_windows(manifest: Manifest, settings: TrainSettings, partial: bool = False) -> tuple[Windows, Windows]:
    """Return the training and the validation windows of a run with these settings."""
    wanted = {key: getattr(settings, key) for key in ("observed", "future", "with_features")} | {"partial": partial}
    return Windows.of(manifest, "train", **wanted), Windows.of(manifest, "val", **wanted)


def data_fingerprint(training: Windows, validation: Windows) -> str:
    return fingerprint([training.fingerprint, validation.fingerprint])
