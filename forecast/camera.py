"""This module turns a live frame into an image vector, with the same code that made the training features.

The pipeline is imported only when a frame comes, so that poses alone need none of its libraries.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.devices import Machine
from posecast.core.errors import InputError, PosecastError
from posecast.train.run import Run

from .networks import Network, Trained

if TYPE_CHECKING:
    from posecast.pipeline.datasets import Dataset
    from posecast.pipeline.stages.crop import CropPolicy
    from posecast.pipeline.vision import network as vision


def run_encoder(run: Run, machine: Machine, live: bool) -> "vision.Network":
    """Load the very backbone that made the run's features."""
    from posecast.pipeline.vision.network import load_encoder

    assert run.encoder
    encoder = load_encoder(run.preparation, machine, live)
    if encoder.weights_sha256 != run.encoder["weights_sha256"]:
        raise PosecastError(f"{run.folder} was trained with other weights of {run.encoder['backbone']} than those here")
    return encoder


class Camera:
    """Crops and encodes live frames for a run that uses images. Poses are in mm, in the run's axes."""

    def __init__(self, model: Trained, machine: Machine) -> None:
        self._run, self._machine, self.network = model.run, machine, model.with_features

    def network_for(self, images: Any, poses: Array, pixels: Any) -> Network:
        """Return the network bound to `images` (frames, vectors or None), for windows that end with `poses`."""
        if images is None and self._run.needs_images:
            raise InputError(f"{self._run.folder} uses an image: pass the last observed RGB frame as `image`")
        if images is None:
            return self.network(None, len(poses))
        pixels = [None] * len(poses) if pixels is None else pixels
        if len(images) != len(poses) or len(pixels) != len(poses):
            raise InputError(
                f"{len(poses)} windows need as many images and pixels, not {len(images)} and {len(pixels)}"
            )
        vectors = [self._vector(*each, None)[0] for each in zip(images, poses, pixels, strict=True)]
        return self.network(np.array(vectors, np.float32).reshape(len(poses), self._run.image_size), len(poses))

    def follow(self, image: Any, pose: Array, pixels: Any, held: Array | None) -> tuple[Network | str, Array | None]:
        """Return the network bound to `image`, or a message on why no forecast is possible, and the updated `held`.

        `held` is where the detector last saw the person, for a frame in which it finds nobody.
        """
        why = "the model needs an image, and none came with this pose"
        if image is not None and np.ndim(image) == 1:
            return self.network(self._vector(image, pose, pixels, held)[0][None], 1), held
        if image is not None:
            from posecast.pipeline.stages.crop import NobodyError

            try:
                vector, held = self._vector(image, pose, pixels, held)
                return self.network(vector[None], 1), held
            except NobodyError as error:
                why = str(error)
        return why if self._run.needs_images else self.network(None, 1), held

    def _vector(self, image: Any, pose: Array, pixels: Any, held: Array | None) -> tuple[Array, Array | None]:
        if np.ndim(image) != 1:
            from posecast.pipeline.vision.frames import ONLY_FRAME, Still
            from posecast.pipeline.vision.images import encode_boxes

            still = Still(image, self._dataset)
            box, held = self._crops.place_frame(still, pose, pixels, held)
            image = encode_boxes(self._encoder, still, ONLY_FRAME, box)[0]
        vector = np.array(image, np.float32)
        if len(vector) != self._run.image_size or not np.isfinite(vector).all():
            raise InputError(f"an image vector must be {self._run.image_size} finite numbers; this has {len(vector)}")
        return vector, held

    @cached_property
    def _dataset(self) -> "Dataset":
        from posecast.pipeline.datasets import load_dataset

        return load_dataset(self._run.dataset, _description(self._run))

    @cached_property
    def _crops(self) -> "CropPolicy":
        from posecast.pipeline.stages.crop import CropPolicy

        return CropPolicy(self._dataset, self._run.preparation, self._machine, live=True)

    @cached_property
    def _encoder(self) -> "vision.Network":
        return run_encoder(self._run, self._machine, live=True)


def _description(run: Run) -> dict[str, Any]:
    """Return the description of the run's recordings. Where a run holds none, its skeleton stands in."""
    skeleton = run.skeleton
    own = {"joints": skeleton.joints, "parents": skeleton.parents, "root": skeleton.root, "fps": run.fps, "units": "mm"}
    return run.description or own
