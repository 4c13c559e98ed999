"""Validation error after the same steps, plain and fast, over three seeds. See docs/benchmarks.md."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean, stdev

import click
import numpy as np
import plain
import torch
from inputs import Inputs
from measure import quiet
from torch.utils._python_dispatch import TorchDispatchMode
from training import NAMES, build

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.train.batches import Batches
from posecast.train.runtime.precision import accelerate, has_bfloat16
from posecast.train.scoring.scores import Scorer
from posecast.train.step import Step

SEEDS, BATCH, SCORED_EVERY = (0, 1, 2), 32, 5


class RoundedProducts(TorchDispatchMode):
    """bfloat16 products as hardware does them, summed in float32. torch's own emulation is 15 times slower."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation.overloadpacket.__name__ in ("mm", "bmm", "addmm") and arguments[0].dtype == torch.bfloat16:
            return operation(*(argument.float() for argument in arguments), **keywords or {}).bfloat16()
        return operation(*arguments, **keywords or {})


def validation_error(inputs: Inputs, name: str, way: str, seed: int, steps: int) -> float:
    torch.manual_seed(seed)
    model, settings, windows, device = build(inputs, model=name, batch_size=BATCH)
    batches = Batches(windows, device, 2**40)
    model.calibrate(poses for poses, _ in batches.in_order(1024))
    if way == "plain":
        optimiser = torch.optim.Adam(plain.as_published(model).parameters(), settings.learning_rate)
    else:
        accelerate(model, device, 10**6, way)
        step = Step(model, settings, device)
    held_out = Windows(inputs.cache, "ntu", "val", observed=settings.observed, future=settings.future)
    scorer = Scorer(Manifest.open(inputs.cache, "ntu"), held_out, np.arange(0, len(held_out), SCORED_EVERY), device)
    with RoundedProducts() if way == "bfloat16" and not has_bfloat16(device) else nullcontext():
        for numbers in torch.from_numpy(np.random.default_rng(seed).integers(len(windows), size=(steps, BATCH))):
            batch = batches.gather(numbers)
            plain.train_step(model, optimiser, batch) if way == "plain" else step(batch, settings.learning_rate)
        with torch.no_grad():  # not the scorer's own loop, whose inference mode hides the products from the rounding
            errors = [(f - t).norm(dim=-1) for _, f, t in scorer.forecasts(model.eval(), scorer.batches(None))]
    return torch.cat(errors).mean().item()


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
