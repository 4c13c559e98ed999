"""A run's model in torch, as the trainer, the scorer and the exporter call it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from posecast.core.errors import PosecastError
from posecast.motion.axes import rotation

from .models.lookup import model_class
from .models.model import DataSpec, Model
from .run import Run
from .storage.tensors import read_tensors


class Network(nn.Module):
    """A network builds the model of `run`, and rotates centred poses between the data's up axis and the weights'.

    `for_training` seeds the model and builds it for the training window and images. Otherwise it is for inference.
    """

    rotation: Tensor | None

    def __init__(self, run: Run, kind: type[Model] | None = None, for_training: bool = False) -> None:
        super().__init__()
        if for_training:
            torch.manual_seed(run.settings.seed)
        data = DataSpec(
            skeleton=run.skeleton,
            observed=run.observed,
            future=run.settings.future if for_training else run.future,
            fps=run.fps,
            up=run.weights_up,
            image_size=run.image_size if for_training or run.uses_images else 0,
        )
        self.model = (kind or model_class(run.settings.model)).build(data, run.options)
        matrix = None
        if run.up and run.weights_up and run.up != run.weights_up:
            matrix = torch.tensor(rotation(run.up, run.weights_up)).float()
        self.register_buffer("rotation", matrix, persistent=False)

    def forward(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the loss on whole windows and their forecast. DDP syncs gradients only for calls to `forward`."""
        loss, forecast = self.model.loss(self._inward(poses), image)
        return loss, self._outward(forecast)

    def predict(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        return self._outward(self.model(self._inward(observed), image))

    def load(self, path: Path, prefix: str = "model.", optional: tuple[str, ...] = ()) -> None:
        """Load the model's weights from a file, which may lack weights named with a prefix in `optional`."""
        stored = {name: torch.from_numpy(array) for name, array in read_tensors(path, prefix).items()}
        for name, tensor in self.model.state_dict().items():
            if name in stored and stored[name].shape == tensor.shape:
                tensor.copy_(stored[name])
            elif not name.startswith(optional):
                raise PosecastError(f"{path} does not fit this model: it has no {name} of shape {list(tensor.shape)}")

    def _inward(self, poses: Tensor) -> Tensor:
        return poses if self.rotation is None else poses @ self.rotation.T

    def _outward(self, poses: Tensor) -> Tensor:
        return poses if self.rotation is None else poses @ self.rotation


def load_network(
    run: Run, device: Any = "cpu", windows: int = 0, precision: str = "float32", weights: Path | None = None
) -> Network:
    """Return the trained network of a built-in model, optimised for forecasting about `windows` windows."""
    if run.is_own_model:
        raise PosecastError(f"{run} was trained with a user's own model, which runs only as its ONNX graph")
    network = Network(run)
    network.load(weights or run.weights_path)
    network.model.accelerate(torch.device(device), windows, precision)
    return network.to(device).eval().requires_grad_(False)
