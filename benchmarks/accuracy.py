"""Validation error after the same steps, plain and fast, over three seeds. See docs/benchmarks.md."""

import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

import click
import numpy as np
import torch
from inputs import Inputs
from measure import quiet
from torch.utils._python_dispatch import TorchDispatchMode
from training import NAMES, build, plain_step

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.train.runtime.hardware import has_bfloat16
from posecast.train.scoring.scorer import Scorer

SEEDS, BATCH, SCORED_EVERY = (0, 1, 2), 32, 5


class RoundedProducts(TorchDispatchMode):
    """bfloat16 products as hardware does them, summed in float32. torch's own emulation is 15 times slower."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation.overloadpacket.__name__ in ("mm", "bmm", "addmm") and arguments[0].dtype == torch.bfloat16:
            return operation(*(argument.float() for argument in arguments), **keywords or {}).bfloat16()
        return operation(*arguments, **keywords or {})


def validation_error(inputs: Inputs, name: str, way: str, seed: int, steps: int) -> float:
    state, batches = build(inputs, None if way == "plain" else way, model=name, batch_size=BATCH, seed=seed)
    run, manifest = state.run, Manifest.open(inputs.cache, "ntu")
    step = plain_step(state) if way == "plain" else partial(state.step, learning_rate=run.settings.learning_rate)
    held_out = Windows.of(manifest, "val", observed=run.observed, future=run.future)
    scorer = Scorer(manifest, held_out, np.arange(0, len(held_out), SCORED_EVERY), state.group)
    with RoundedProducts() if way == "bfloat16" and not has_bfloat16(batches.device) else nullcontext():
        for numbers in torch.from_numpy(np.random.default_rng(seed).integers(len(batches), size=(steps, BATCH))):
            step(batches.gather(numbers))
        return scorer.measure(lambda poses, _: state.network.eval().predict(poses[:, : run.observed])).mpjpe


@click.command()
@click.argument("models", nargs=-1, type=click.Choice(list(NAMES)))
@click.option("--steps", default=200, show_default=True)
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
def main(models: tuple[str, ...], steps: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder, quiet():
        inputs = Inputs.make(Path(folder), device)
        for name in models or NAMES:
            for way in ("bfloat16", "float32", "plain"):
                errors = [validation_error(inputs, name, way, seed, steps) for seed in SEEDS]
                print(f"{NAMES[name]:9} {way:9} {fmean(errors):.2f} ± {stdev(errors):.2f} mm", flush=True)


if __name__ == "__main__":
    main()
