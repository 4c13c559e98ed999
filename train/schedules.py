"""The learning-rate schedules that `--schedule` names."""

from .progress import Progress
from .settings import TrainSettings

WARM_UP = 0.05  # the fraction of the cycle schedule's steps
DROP_AT_STEP, DROP_FACTOR = 30_000, 1 / 30


def learning_rate(settings: TrainSettings, progress: Progress, epoch_steps: int) -> float:
    """Return the learning rate of the next step, when an epoch has `epoch_steps` steps."""
    done = (progress.step + 0.5) / settings.length(epoch_steps)
    factors = {
        "cycle": max(min(done / WARM_UP, (1 - done) / (1 - WARM_UP)), 0),
        "plateau": 0.1**progress.cuts,
        "decay": settings.decay ** ((progress.epoch + 1) // 2),
        "drop": DROP_FACTOR if progress.step >= DROP_AT_STEP else 1.0,
    }
    return settings.learning_rate * factors[settings.schedule]
