"""Training steps and scoring. Both sides get their batches ready made, on the device."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import plain
from inputs import Inputs
from measure import Case

from posecast.cache.manifest import Manifest

NAMES = {"traj-gcn": "Traj-GCN", "msr-gcn": "MSR-GCN", "irb": "IRB"}
WINDOWS = {"irb": {"observed": 10, "future": 25}}  # its paper's; the others have 12 + 30
BATCHES = {"cpu": (256, 16), "cuda": (2048, 16)}
MIXER_BATCH, IMAGE_SIZE = 256, 1536
SCORED = {"cpu": 1024, "cuda": 20_480}
PLAIN_SCORING_BATCH = 128  # both sets of authors'


def cases(inputs: Inputs) -> Iterator[Case]:
    def sides(side, *arguments, **settings):
        return [partial(side, inputs, ours, *arguments, **settings) for ours in (True, False)]

    yield Case(f"Train the joint mixer, batch {MIXER_BATCH}", "windows", sides(steps, MIXER_BATCH)[0])
    yield Case("Evaluate the joint mixer", "windows", sides(scoring, "joint-mixer")[0], repeats=1)
    for size in BATCHES[inputs.device]:
        for model, name in NAMES.items():
            yield Case(f"Train {name}, batch {size}", "windows", *sides(steps, size, model=model))
    for model in ("traj-gcn", "msr-gcn"):
        gated = sides(steps, 256, model=model, iaa="p1", iaa_layers=2)
        yield Case(f"Train {NAMES[model]}, gate P1 x 2, batch 256", "windows", *gated)
    for model, name in NAMES.items():
        yield Case(f"Evaluate {name}", "windows", *sides(scoring, model), repeats=1)


def build(inputs: Inputs, precision: str | None, **given):
    """Return a new run's training state and its batches. With no `precision`, its model is left as plain torch."""
    import torch

    from posecast.train.configure import configure
    from posecast.train.data.batches import Batches
    from posecast.train.data.windows import learning_windows
    from posecast.train.runtime.distributed import ProcessGroup
    from posecast.train.runtime.state import TrainingState
    from posecast.train.trainer import new_run

    manifest, group = Manifest.open(inputs.cache, "ntu"), ProcessGroup(torch.device(inputs.device))
    config = configure(manifest, WINDOWS.get(given.get("model"), {}) | given)
    windows = learning_windows(manifest, replace(config.settings, with_features=False))[0]
    run = new_run(Path(), replace(config, takes_images=False), manifest, windows, "", group)
    run = replace(run, image_size=IMAGE_SIZE if config.takes_images else 0)
    state = TrainingState(run, config.model_class, group, 10**6 if precision else 0, precision or "float32")
    batches = Batches(windows, group.device, 2**40)
    state.network.model.initialise(batches.sample(4096))
    return state, batches


def plain_step(state):
    import torch

    model = plain.as_published(state.network.model)
    return partial(plain.train_step, model, torch.optim.Adam(model.parameters(), state.run.settings.learning_rate))


def steps(inputs: Inputs, ours: bool, size: int, **given):
    import torch

    state, batches = build(inputs, "auto" if ours else None, batch_size=size, **given)
    poses, device = batches.gather(torch.randint(len(batches), (size,)))[0], batches.device
    batch = (poses, torch.rand(size, IMAGE_SIZE, device=device) if state.run.image_size else None)
    step = partial(state.step, learning_rate=state.run.settings.learning_rate) if ours else plain_step(state)
    count = 1 if device.type == "cpu" else 10  # a GPU is waited for only after the last

    def work():
        for _ in range(count):
            step(batch)
        if device.type == "cuda":
            torch.cuda.synchronize()

    return count * size, work


def scoring(inputs: Inputs, ours: bool, name: str):
    import torch

    from posecast.train.scoring.scorer import Scorer

    state, batches = build(inputs, "auto" if ours else None, model=name)
    network, numbers = state.network.eval(), np.arange(SCORED[inputs.device]) % len(batches)
    if ours:
        scorer = Scorer(Manifest.open(inputs.cache, "ntu"), batches.windows, numbers, state.group, room=2**40)
        return len(numbers), lambda: scorer.measure(lambda poses, _: network.predict(poses[:, : state.run.observed]))
    ready = [batches.gather(some) for some in torch.from_numpy(numbers).split(PLAIN_SCORING_BATCH)]
    model = plain.as_published(network.model)
    return len(numbers), torch.no_grad()(lambda: [model.loss(*batch)[0].item() for batch in ready])
