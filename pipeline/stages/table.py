"""The stages, in order. A new stage is one file in this folder and one line here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from posecast.cache.window_settings import WindowSettings
from posecast.core.devices import Machine
from posecast.core.settings import Settings
from posecast.pipeline.datasets import Dataset

from . import crop, features, filter, joints, parse, select
from .stage import Stage


class StageKind(NamedTuple):
    build: Callable[[Dataset, Mapping[str, Any], Machine], Stage]
    help: str
    settings: tuple[type[Settings], ...] = ()  # their fields are the flags of the stage's command
    example: str = ""  # flags for the example in its help
    uses_images: bool = False  # --no-images leaves it out, and it may need a GPU


STAGES = {
    "parse": StageKind(parse.stage, "Read every body in the skeleton files.", (), "--raw downloads"),
    "select": StageKind(select.stage, "Choose the person whose joints vary most.", (select.SelectSettings,)),
    "filter": StageKind(
        filter.stage, "Mark frames with tracking errors.", (filter.FilterSettings, WindowSettings), "--max-step-mm 300"
    ),
    "joints": StageKind(joints.stage, "Keep the joints to forecast, and average them into coarser skeletons."),
    "crop": StageKind(
        crop.stage,
        "Place a square crop around the person in each frame.",
        (crop.CropSettings, WindowSettings),
        "--write-images crops",
        True,
    ),
    "features": StageKind(
        features.stage,
        "Encode the crops with an image backbone.",
        (features.FeatureSettings,),
        "--backbone resnet18",
        True,
    ),
}
IMAGE_STAGES = tuple(name for name, kind in STAGES.items() if kind.uses_images)


def build_stages(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> dict[str, Stage]:
    """Return the stages that apply to a dataset: all but those that it skips, and those that read a skipped one."""
    stages: dict[str, Stage] = {}
    for name in (name for name in STAGES if name not in dataset.skipped_stages):
        stage = STAGES[name].build(dataset, settings, machine)
        if stages.keys() >= set(stage.reads):
            stages[name] = stage
    return stages
