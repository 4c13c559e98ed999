"""Training steps and scoring. Both sides get their batches ready made, on the device."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import plain
from inputs import Inputs
from measure import Case

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.train.settings import TrainSettings

NAMES = {"traj-gcn": "Traj-GCN", "msr-gcn": "MSR-GCN", "irb": "IRB"}
WINDOWS = {"irb": {"observed": 10, "future": 25}}  # its paper's; the others have 12 + 30
TARGETS = {"cpu": {256: "4x", 16: "2.5x"}, "cuda": {2048: "2x", 16: "5x"}}
SCORED = {"cpu": 1024, "cuda": 20_480}
PLAIN_SCORING_BATCH = 128  # both sets of authors'


def cases(inputs: Inputs) -> Iterator[Case]:
    import torch

    from posecast.train.runtime.precision import has_bfloat16

    def target(aim: str) -> str:
        return aim if inputs.device != "cpu" or has_bfloat16(torch.device("cpu")) else "1.5x"

    def sides(side, *arguments, **settings):
        return (partial(side, inputs, ours, *arguments, **settings) for ours in (True, False))

    for size, aim in TARGETS[inputs.device].items():
        for model, name in NAMES.items():
            yield Case(f"Train {name}, batch {size}", "windows", *sides(steps, size, model=model), target(aim))
    for model in ("traj-gcn", "msr-gcn"):
        gated = sides(steps, 256, model=model, iaa="p1", iaa_layers=2)
        yield Case(f"Train {NAMES[model]}, gate P1 x 2, batch 256", "windows", *gated, target("2.5x"))
    for model, name in NAMES.items():
        yield Case(f"Evaluate {name}", "windows", *sides(scoring, model), "3x", repeats=1)


def build(inputs: Inputs, **given):
    import torch

    from posecast.train.models import model_class

    settings = TrainSettings(**WINDOWS.get(given["model"], {"observed": 12, "future": 30}), **given)
    windows = Windows(inputs.cache, "ntu", observed=settings.observed, future=settings.future)
    device = torch.device(inputs.device)
    return model_class(settings.model)(settings, windows.skeleton, 1536).to(device), settings, windows, device


def steps(inputs: Inputs, ours: bool, size: int, **given):
    import torch

    from posecast.train.batches import Batches
    from posecast.train.runtime.precision import accelerate
    from posecast.train.step import Step

    model, settings, windows, device = build(inputs, batch_size=size, **given)
    poses = Batches(windows, device, 2**40).gather(torch.randint(len(windows), (size,)))[0]
    batch = (poses, torch.rand(size, 1536, device=device) if settings.iaa else None)
    model.calibrate([poses])
    if ours:
        accelerate(model, device, 10**6)
        step = partial(Step(model, settings, device), batch, settings.learning_rate)
    else:
        step = partial(plain.train_step, plain.as_published(model), torch.optim.Adam(model.parameters()), batch)
    count = 1 if device.type == "cpu" else 10  # a GPU is waited for only after the last
    return count * size, lambda: float([step() for _ in range(count)][-1])


def scoring(inputs: Inputs, ours: bool, name: str):
    import torch

    from posecast.train.runtime.precision import accelerate
    from posecast.train.scoring.scores import Scorer

    model, _, windows, device = build(inputs, model=name)
    numbers = np.arange(SCORED[device.type]) % len(windows)
    scorer = Scorer(Manifest.open(inputs.cache, "ntu"), windows, numbers, device)
    if ours:
        accelerate(model, device, 10**6)
        return len(numbers), partial(scorer.measure, model.eval(), scorer.batches(None))
    ready = list(scorer.batches(None).in_order(PLAIN_SCORING_BATCH, torch.from_numpy(numbers)))
    model = plain.as_published(model).eval()
    return len(numbers), torch.no_grad()(lambda: [model.loss(*batch)[0].item() for batch in ready])
