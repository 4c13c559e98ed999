"""Scoring runs and baselines on the same windows. Validation, `evaluate` and reports all measure here."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.onnx import open_session
from posecast.core.settings import flag
from posecast.motion.axes import rotate
from posecast.train.data.batches import Batches
from posecast.train.network import load_network
from posecast.train.run import Run
from posecast.train.runtime.distributed import ProcessGroup
from posecast.train.settings import PRECISIONS
from posecast.train.storage.onnx_graph import own_graph

from .baselines import BASELINES
from .radius import COVERAGE, Radius
from .scores import Scores

log = logging.getLogger(__name__)

Forecast = Callable[[Tensor, Tensor | None], Tensor]  # from poses and image vectors to the future poses


@dataclass(frozen=True)
class Scorer:
    """A scorer measures errors on the windows `numbers`, split over ranks. `subject` is a run or a baseline's name."""

    manifest: Manifest
    windows: Windows
    numbers: Array
    group: ProcessGroup
    precision: str = "auto"
    room: int = 0  # the bytes of frames and features that may be held on the device
    left_out: list[str] = field(default_factory=list)  # the clips that a run had seen
    notes: list[str] = field(default_factory=list)  # caveats that every score of these windows needs

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise SettingsError(f"--precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")

    def score(self, subject: Run | str, weights: Path | None = None, images: bool = True) -> Scores:
        """Score a run or a baseline. A run's radius is scored too if it covers the horizon and `weights` is None."""
        shown = self._image_run(subject, images)
        radius = subject.radius(bool(shown)) if isinstance(subject, Run) and not weights else None
        radius = radius if radius and len(radius.slopes) >= self.windows.window.future else None
        history = subject.observed if isinstance(subject, Run) else None
        return self.measure(self._forecaster(subject, weights), shown, radius, history)

    def forecasts(self, subject: Run | str, images: bool = True) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the observed poses, the forecast and the truth, centred, a batch at a time."""
        now = self.windows.window.observed
        for _, poses, future in self._batches(self._forecaster(subject), self._image_run(subject, images)):
            yield poses[:, :now].cpu().numpy(), future.cpu().numpy(), poses[:, now:].cpu().numpy()

    def forecast(self, subject: Run | str, numbers: Array) -> tuple[Array, ...]:
        """Return the observed poses, the forecast and the truth of these windows."""
        some = replace(self, numbers=np.asarray(numbers), group=ProcessGroup(self.group.device), room=0)
        return tuple(np.concatenate(part) for part in zip(*some.forecasts(subject), strict=True))

    def shows_images(self, subject: Run | str) -> bool:
        return isinstance(subject, Run) and subject.uses_images and self.windows.with_features

    def measure(
        self,
        forecast: Forecast,
        images_of: Run | None = None,
        radius: Radius | None = None,
        history: int | None = None,
        stop: Callable[[], bool] = lambda: False,
    ) -> Scores:
        """Score `forecast`, which is given whole windows. The radius sees the last `history` observed frames."""
        windows, device, now = self.windows, self.group.device, self.windows.window.observed
        joints, scoring, actions = windows.skeleton.joints, windows.scoring, windows.index["action"][self.numbers]
        share = torch.tensor(
            [scoring.weights.get(j, 1) / (scoring.joints or len(joints)) for j in joints], device=device
        )
        root = 0 if windows.skeleton.root is None else windows.skeleton.root_index
        action_of = torch.from_numpy(actions).to(device)
        sizes = (len(actions),), (actions.max() + 1, 3, windows.window.future), (actions.max() + 1, len(joints))
        by_window, by_frame, by_joint = (torch.zeros(size, dtype=torch.float64, device=device) for size in sizes)
        coverage = np.zeros(2)
        for rows, poses, future in self._batches(forecast, images_of):
            if stop():
                break
            # With the axes first, sums over them and broadcasts over joints run along contiguous memory.
            offsets = (future - poses[:, now:]).movedim(-1, 0).contiguous()
            missed = offsets.square().sum(dim=0).sqrt()
            from_root = (offsets - offsets[..., root, None]).square().sum(dim=0).sqrt()
            curves = torch.stack([missed @ share, missed[:, :, root], from_root @ share], dim=1)
            by_window[rows] = curves[:, 0].mean(dim=1)
            by_frame.index_add_(0, action_of[rows], curves.double())
            by_joint.index_add_(0, action_of[rows], missed.mean(dim=1).double())
            if radius:
                reach = radius(poses[:, now - (history or now) : now].cpu().numpy(), future.cpu().numpy())
                coverage += (missed.cpu().numpy() <= reach).mean(axis=(1, 2)).sum(), reach.mean(axis=(1, 2)).sum()
        covered, mean_mm = (self.group.sum(torch.from_numpy(coverage)) / len(actions)).tolist()
        window, frame, joint = (self.group.sum(sums).cpu().numpy() for sums in (by_window, by_frame, by_joint))
        about = {"coverage": COVERAGE, "covered": covered, "mean_mm": mean_mm} if radius else None
        return Scores(windows, window, np.bincount(actions), frame, joint, about)

    @cached_property
    def _frames(self) -> Batches:
        return Batches(self.windows, self.group.device, self.room)

    def _batches(self, forecast: Forecast, images_of: Run | None) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield the rows of `numbers` that each batch has, its windows and their forecast."""
        batches, own = self._frames.with_images(images_of), self.group.share(torch.arange(len(self.numbers)))
        for rows in own.split(batches.inference_batch) if len(own) else ():
            self.group.adjust_threads()
            span = slice(int(rows[0]), int(rows[-1]) + 1)
            poses, image = batches.gather(torch.from_numpy(self.numbers[span]))
            with torch.no_grad():
                future = forecast(poses, image)
            yield span, poses, future

    def _forecaster(self, subject: Run | str, weights: Path | None = None) -> Forecast:
        """Return the forecast function of `subject`. A run's input and output are cropped to fit the windows."""
        now, frames = self.windows.window.observed, self.windows.window.future
        if not isinstance(subject, Run):
            return lambda poses, _: BASELINES[subject](poses[:, :now], frames, self.windows.skeleton)
        if subject.is_own_model:
            predict = _graph_forecaster(subject, weights or subject.weights_path)
        else:
            predict = load_network(subject, self.group.device, len(self.numbers), self.precision, weights).predict
        return lambda poses, image: predict(poses[:, now - subject.observed : now], image)[:, :frames]

    def _image_run(self, subject: Run | str, images: bool) -> Run | None:
        """Return the run if it is to be given images, having checked that the features come from its encoder."""
        if not (images and isinstance(subject, Run) and self.shows_images(subject)):
            return None
        if subject.encoder != self.windows.encoder:
            raise PosecastError(
                f"{subject} needs features from {subject.encoder}, and the shards' are from {self.windows.encoder}"
            )
        for key in ("crop_source", "detector", "detector_pick"):
            if subject.preparation[key] != self.manifest.settings[key]:
                log.warning("%s was trained on crops with %s %s", subject, flag(key), subject.preparation[key])
        return subject


def _graph_forecaster(run: Run, weights: Path) -> Forecast:
    """A user's own model runs as its ONNX graph, on the CPU and in the axes that it was trained in."""
    session, up = open_session(own_graph(run, weights), weights, torch.get_num_threads()), Run.open(run).up

    def predict(observed: Tensor, image: Tensor | None) -> Tensor:
        inputs = {"observed": rotate(observed.cpu().numpy(), run.up, up)}
        inputs |= {} if image is None else {"features": image.cpu().numpy()}
        return torch.from_numpy(rotate(session.run(None, inputs)[0], up, run.up)).to(observed.device)

    return predict
