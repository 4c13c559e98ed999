"""Running an image network as fast as the machine allows.

On a CPU that is onnxruntime with one image on each core. The converted network is kept on disk, so later
jobs need not import torch. On CUDA it is torch, in batches; see `gpu`.
"""

import logging
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from posecast.core.arrays import Array
from posecast.core.devices import Machine, choose_device
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import fingerprint
from posecast.core.onnx import export_onnx, open_session

from .weights import converted_path, detector_file, detector_identity, encoder_identity

log = logging.getLogger(__name__)
Item = TypeVar("Item")


def load_encoder(settings: Mapping[str, Any], machine: Machine, live: bool = False) -> "Network":
    def build() -> Any:
        from .backbone import Backbone

        return Backbone(settings["backbone"], settings["backbone_weights"], settings["input_px"])

    return Network(encoder_identity(settings), build, machine, live)


def load_detector(settings: Mapping[str, Any], machine: Machine, live: bool = False) -> "Network":
    def build() -> Any:
        from .yolo import Detector, import_ultralytics

        import_ultralytics()  # before fetching weights that could not be loaded without it
        return Detector(detector_file(settings))

    return Network(detector_identity(settings), build, machine, live)


def once(load: Callable[[], "Network"]) -> Callable[[], "Network"]:
    """Load when the first thread asks, so that a stage with nothing to do needs no weights."""
    lock, loaded = threading.Lock(), cache(load)

    def get() -> Network:
        with lock:
            return loaded()

    return get


class Network:
    """`build` makes a torch module that takes (batch, height, width, 3) uint8 and has the attributes
    `size` (width, height) and `weights_sha256`. `identity` holds all that decides its output.
    `live` gives each image all the cores, for the least delay instead of the most images a second.
    """

    size: tuple[int, int]
    weights_sha256: str
    resizes_up_to = 0  # the side of a crop that it takes as it is
    run: Callable[[Iterable[Array]], Array]  # from one batch of images to their outputs

    def __init__(self, identity: Mapping[str, Any], build: Callable[[], Any], machine: Machine, live: bool) -> None:
        threads, self._batch = machine.workers if live else 1, 1
        self._pool = ThreadPoolExecutor(machine.workers)
        self._room = threading.Semaphore(2 * machine.workers)  # batches in flight, from all callers together
        # After freeing a block this large, glibc reuses smaller ones. Else each frame is paged in anew: 8% slower.
        np.empty(30 << 20, np.uint8)
        device = choose_device(machine.device)
        if device != "cpu":
            from . import gpu

            module = build()
            self._use(module.size, module.weights_sha256, gpu.Feeder(module, device))
            self._batch, self.resizes_up_to = gpu.BATCH, gpu.LARGEST_CROP
            return
        path = converted_path(identity)
        if path.exists():
            self._use_onnx(open_session(_tuned(path), path, threads))
            return
        module = build().eval()
        log.info("converting the network for onnxruntime, once")
        try:
            self._use_onnx(open_session(_kept(_convert(module), path), path, threads))
        except Exception as error:  # not every timm model exports, or loads once exported
            log.info("this network stays on torch, which is slower: %s", type(error).__name__)
            with suppress(OSError):
                path.unlink()
            self._use_torch(module)

    def map(self, prepare: Callable[[Item], Array], items: Iterable[Item]) -> Iterator[Array]:
        """The output for each item, in order. `prepare` makes the input image, on the workers."""

        def run(batch: list[Item]) -> Array:
            try:
                return self.run(map(prepare, batch))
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

    def _use(self, size: tuple[int, int], weights_sha256: str, run: Callable[[Iterable[Array]], Array]) -> None:
        self.size, self.weights_sha256, self.run = size, weights_sha256, run

    def _use_onnx(self, session: Any) -> None:
        _, height, width, _ = session.get_inputs()[0].shape
        weights = session.get_modelmeta().custom_metadata_map["weights_sha256"]
        self._use((width, height), weights, lambda images: session.run(None, {"images": np.stack([*images])})[0])

    def _use_torch(self, module: Any) -> None:
        import torch

        module = module.to(memory_format=torch.channels_last)
        lock = threading.Lock()  # torch gives each image all the cores

        def run(images: Iterable[Array]) -> Array:
            batch = torch.from_numpy(np.stack([*images]))
            with lock, torch.inference_mode():
                return module(batch).numpy()

        self._use(module.size, module.weights_sha256, run)


def _kept(converted: bytes, path: Path) -> bytes:
    """Store a network, and return what later jobs will load."""
    try:
        write_atomically(path, converted)
    except PosecastError:  # a read-only home folder only costs converting again
        return converted
    return _tuned(path)


def _tuned(path: Path) -> bytes:
    """The network at `path`, fitted to this kind of processor. A cluster's nodes may share the folder."""
    import onnxruntime

    cpu = Path("/proc/cpuinfo")
    flags = re.search(r"^flags.*", cpu.read_text(), re.MULTILINE) if cpu.exists() else None
    if not flags:
        return path.read_bytes()
    tuned = path.with_suffix(f".{fingerprint(flags[0], onnxruntime.__version__, path.stat().st_mtime_ns)}.onnx")
    if not tuned.exists():
        from .tuning import tune

        try:
            write_atomically(tuned, tune(path.read_bytes()))
        except Exception:  # onnxruntime's inner layout is no contract, and the folder may be read-only
            return path.read_bytes()
    return tuned.read_bytes()


def _convert(module: Any) -> bytes:
    import torch

    width, height = module.size
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    return export_onnx(module, {"images": example}, {"weights_sha256": module.weights_sha256})
