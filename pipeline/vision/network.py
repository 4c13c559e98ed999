"""Running an image network as fast as the machine allows.

On a CPU that is onnxruntime with one image on each core. The converted network is kept on disk, so later
jobs need not import torch. On CUDA it is torch, in batches.
"""

import logging
import re
import shutil
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...cache import PosecastError
from ...cache.files import write_atomically
from ...cache.settings import resolve_device
from ...cache.shard import Array, fingerprint
from ..stage import Machine
from .weights import converted_path, detector_file, detector_identity, encoder_identity

log = logging.getLogger(__name__)
Item = TypeVar("Item")

CUDA_BATCH = 16


def load_encoder(settings: Mapping[str, Any], machine: Machine) -> "Network":
    def build() -> Any:
        from .backbone import Backbone

        return Backbone(settings["backbone"], settings["backbone_weights"], settings["input_px"])

    return Network(encoder_identity(settings), build, machine)


def load_detector(settings: Mapping[str, Any], machine: Machine) -> "Network":
    def build() -> Any:
        from .yolo import Detector, import_ultralytics

        import_ultralytics()  # before fetching weights that could not be loaded without it
        return Detector(detector_file(settings))

    return Network(detector_identity(settings), build, machine)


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
    """

    size: tuple[int, int]
    weights_sha256: str

    def __init__(self, identity: Mapping[str, Any], build: Callable[[], Any], machine: Machine) -> None:
        self._pool = ThreadPoolExecutor(machine.workers)
        self._room = threading.Semaphore(2 * machine.workers)  # batches in flight, from all callers together
        # After freeing a block this large, glibc reuses smaller ones. Else each frame is paged in anew: 8% slower.
        np.empty(30 << 20, np.uint8)
        device = _choose_device(machine.device)
        if device != "cpu":
            self._use_torch(build(), device, CUDA_BATCH)
            return
        path = converted_path(identity)
        if path.exists():
            self._use_onnx(_tuned(path), path)
            return
        module = build().eval()
        log.info("converting the network for onnxruntime, once")
        try:
            converted = _convert(module)
            self._use_onnx(converted, path)
        except Exception as error:  # not every timm model exports
            log.info("this network stays on torch, which is slower: %s", type(error).__name__)
            self._use_torch(module, "cpu", 1)
            return
        with suppress(PosecastError):  # a read-only home folder only costs converting again
            write_atomically(path, converted)
            self._use_onnx(_tuned(path), path)

    def map(self, prepare: Callable[[Item], Array], items: Iterable[Item]) -> Iterator[Array]:
        """The output for each item, in order. `prepare` makes the input image, on the workers."""

        def run(batch: list[Item]) -> Array:
            try:
                return self._run(np.stack([prepare(item) for item in batch]))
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

    def _use_onnx(self, model: bytes, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise PosecastError(f"{path} cannot be loaded ({error}): delete it and run again") from error
        _, height, width, _ = session.get_inputs()[0].shape
        self.size, self._batch = (width, height), 1
        self.weights_sha256 = session.get_modelmeta().custom_metadata_map["weights_sha256"]
        self._run: Callable[[Array], Array] = lambda images: session.run(None, {"images": images})[0]

    def _use_torch(self, module: Any, device: str, batch: int) -> None:
        import torch

        module = module.eval().to(device, memory_format=torch.channels_last)
        lock = threading.Lock()  # one batch at a time bounds the device's memory

        def run(images: Array) -> Array:
            with lock, torch.inference_mode():
                return np.asarray(module(torch.from_numpy(images).to(device)).cpu())

        self.size, self.weights_sha256, self._batch, self._run = module.size, module.weights_sha256, batch, run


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


def _choose_device(asked: str) -> str:
    # Importing torch takes seconds, so it is only asked where a driver is installed.
    has_driver = Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi")
    if asked == "cpu" or (asked == "auto" and not has_driver):
        return "cpu"
    import torch

    return resolve_device(asked, torch.cuda.device_count() if torch.cuda.is_available() else 0)


def _convert(module: Any) -> bytes:
    import torch

    width, height = module.size
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(module, (example,), input_names=["images"], verbose=False)
    assert program is not None
    program.model.metadata_props["weights_sha256"] = module.weights_sha256
    return bytes(program.model_proto.SerializeToString())
