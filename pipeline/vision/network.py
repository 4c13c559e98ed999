"""Loading the backbone or the detector, and running it over many images.

On a CPU it runs from ONNX, with one image on each core. The converted network is kept on disk, so later jobs need
not import torch. On CUDA it runs in torch, in batches.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.devices import Machine, choose_device, cpu_has_bfloat16
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.onnx import export_onnx

from .cpu import MixedPrecisionNetwork, OnnxNetwork
from .weights import DEFAULT_ENCODER, converted_path, detector_file, detector_identity, encoder_identity

log = logging.getLogger(__name__)


def build_backbone(settings: Mapping[str, Any]) -> Any:
    from .backbone import Backbone

    return Backbone(settings["backbone"], settings["backbone_weights"], settings["input_px"])


def load_encoder(settings: Mapping[str, Any], machine: Machine, live: bool = False) -> "Network":
    return Network(encoder_identity(settings), lambda: build_backbone(settings), machine, live)


def load_detector(settings: Mapping[str, Any], machine: Machine, live: bool = False) -> "Network":
    def build() -> Any:
        from .yolo import Detector, import_ultralytics

        import_ultralytics()  # before fetching weights that could not be loaded without it
        return Detector(detector_file(settings))

    return Network(detector_identity(settings), build, machine, live)


def once(load: Callable[[], "Network"]) -> Callable[[], "Network"]:
    """Return a thread-safe getter that calls `load` on first use, so a stage with nothing to do needs no weights."""
    lock, loaded = threading.Lock(), cache(load)

    def get() -> Network:
        with lock:
            return loaded()

    return get


class Network:
    """An image network that runs on `machine.device`, with `machine.workers` threads.

    The argument `build` makes a torch module that takes (batch, height, width, 3) uint8 and has the attributes `size`
    (width, height) and `weights_sha256`. `identity` holds the settings that determine its output. `live` gives each
    image all the cores, for low latency instead of high throughput.
    """

    def __init__(self, identity: Mapping[str, Any], build: Callable[[], Any], machine: Machine, live: bool) -> None:
        streams = 1 if live else machine.workers
        self._pool = ThreadPoolExecutor(streams)
        self._room = threading.Semaphore(2 * streams)  # batches in flight, from all callers together
        self._batch, self.resizes_up_to = 1, 0  # the side of the largest crop that the device resizes itself
        if (device := choose_device(machine.device)) == "cpu":
            runtime = MixedPrecisionNetwork if identity == DEFAULT_ENCODER and cpu_has_bfloat16() else OnnxNetwork
            path = converted_path(identity)
            self._run = _load_on_cpu(path, build, lambda onnx: runtime(onnx, path, machine.workers, streams))
        else:
            from . import gpu

            self._run, self._batch, self.resizes_up_to = gpu.GpuNetwork(build(), device), gpu.BATCH, gpu.MAX_CROP_PX
        self.size: tuple[int, int] = self._run.size
        self.weights_sha256: str = self._run.weights_sha256

    def map[Item](self, prepare: Callable[[Item], Array], items: Iterable[Item]) -> Iterator[Array]:
        """Yield the output for each item, in order. `prepare` makes the input image, on the workers."""

        def run(batch: list[Item]) -> Array:
            try:
                return self._run(map(prepare, batch))
            finally:
                self._room.release()

        items = iter(items)
        running: deque[Future[Array]] = deque()
        while batch := list(islice(items, self._batch)):
            self._room.acquire()
            running.append(self._pool.submit(run, batch))
            while running and running[0].done():
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def _load_on_cpu(path: Path, build: Callable[[], Any], load: Callable[[bytes], Any]) -> Any:
    """Load the converted network at `path`. If it is absent or damaged, convert the module and store it there."""
    if path.exists():
        try:
            return load(path.read_bytes())
        except PosecastError:
            log.warning("%s cannot be loaded, so the network is converted again", path)
    import torch

    module = build().eval()
    log.info("converting the network to ONNX, once")
    example = torch.zeros(1, *module.size[::-1], 3, dtype=torch.uint8)
    try:
        network = load(onnx := export_onnx(module, {"images": example}, {"weights_sha256": module.weights_sha256}))
    except (PosecastError, RuntimeError, TypeError, ValueError) as error:  # not every timm model exports
        log.warning("this network stays on torch, which is slower (%s: %.200s)", type(error).__name__, error)
        return _TorchNetwork(module)
    try:
        write_atomically(path, onnx)
    except PosecastError as error:
        log.warning("Every job will convert the network again, unless POSECAST_MODELS names another folder: %s", error)
    return network


class _TorchNetwork:
    """An eager module on the CPU. Torch gives each image all the cores, so images take turns."""

    def __init__(self, module: Any) -> None:
        self._module, self._lock = module, threading.Lock()
        self.size, self.weights_sha256 = module.size, module.weights_sha256

    def __call__(self, images: Iterable[Array]) -> Array:
        import torch

        batch = torch.from_numpy(np.stack([*images]))
        with self._lock, torch.inference_mode():
            return self._module(batch).numpy()
