"""The report's tables."""

from collections.abc import Sequence
from statistics import fmean

from posecast.cache.manifest import SPLITS, Manifest
from posecast.cache.status import status
from posecast.experiments.table_formats import Cell, Table, spread
from posecast.train.run import Run
from posecast.train.scoring.radius import COVERAGE

from .comparison import CONDITIONS, Comparison
from .differences import Difference
from .variants import run_name

USUAL_MS = (80, 160, 320, 400, 560, 1000)
TITLES = {None: "MPJPE (mm)", "root": "root trajectory (mm)", "pose": "root-relative pose (mm)"}


def usual_horizons(horizons: Sequence[int]) -> list[int]:
    """Return the literature's horizons in ms if `horizons` has at least four, or else four that span the forecast."""
    if len(usual := [ms for ms in USUAL_MS if ms in horizons]) >= 4:
        return usual
    return list(dict.fromkeys(horizons[max(len(horizons) * sixths // 6 - 1, 0)] for sixths in (1, 2, 4, 6)))


def errors(comparison: Comparison, at_ms: Sequence[int], part: str | None = None) -> Table:
    """Tabulate the whole error, or its `part` "root" or "pose". Without a root joint, a part's table is empty."""
    rows: list[list[Cell]] = []
    for variant in comparison.rows:
        seeds = [scores.summary[part] if part else scores.summary for scores in variant.scores]
        if not all(seeds):
            break
        at_frames = [spread(seed["at_ms"][str(ms)] for seed in seeds) for ms in at_ms]
        rows.append([variant.name, len(variant.runs) or None, spread(seed["mpjpe"] for seed in seeds), *at_frames])
    return Table(["model", "seeds", TITLES[part], *(f"{ms} ms" for ms in at_ms)], rows, best_in="column")


def differences(found: Sequence[Difference]) -> Table:
    rows: list[list[Cell]] = [[d.variant.name, d.baseline.name, d.mm, *(d.interval or (None, None))] for d in found]
    return Table(["model", "minus", "difference (mm)", "95% from", "95% to"], rows, text_columns=2)


def radius(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for variant in comparison.variants:
        if radii := [scores.radius for scores in variant.scores if scores.radius]:
            rows.append([variant.name, spread(100 * r["covered"] for r in radii), spread(r["mean_mm"] for r in radii)])
    return Table(["model", f"joints within the {COVERAGE:.0%} radius (%)", "mean radius (mm)"], rows)


def actions(comparison: Comparison) -> Table:
    columns = {variant.name: variant.action_errors() for variant in comparison.rows}
    counted = comparison.rows[0].scores[0].summary["per_action"]
    rows = [[name, own["windows"], *(column[name] for column in columns.values())] for name, own in counted.items()]
    return Table(["action", "windows", *columns], rows, best_in="row")


def joints(comparison: Comparison) -> Table:
    columns = {variant.name: [scores.summary["per_joint"] for scores in variant.scores] for variant in comparison.rows}
    rows: list[list[Cell]] = [
        [joint, *(fmean(seed[joint] for seed in seeds) for seeds in columns.values())]
        for joint in comparison.scorer.windows.skeleton.joints
    ]
    return Table(["joint", *columns], rows, best_in="row")


def runs(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for variant in comparison.variants:
        for run, scores in zip(variant.runs, variant.scores, strict=True):
            progress, state = run.progress(), "finished" if run.is_finished else "unfinished"
            about = [run_name(run), _model(run), *(describe(run) for describe in CONDITIONS.values())]
            rows.append([*about, state, progress.step, progress.seconds / 60, scores.summary["mpjpe"]])
    header = ["run", "model", *CONDITIONS, "state", "steps", "minutes", "MPJPE (mm)"]
    return Table(header, rows, text_columns=header.index("steps"))


def data(manifest: Manifest) -> Table:
    held = status(manifest)
    counts = {f"clips: {state}": count for state, count in held["clips"].items()}
    counts |= {f"{key}: {split}": held[key][split] for key in ("windows", "windows_with_features") for split in SPLITS}
    counts |= {f"windows dropped: {reason}": count for reason, count in held["windows_dropped"].items()}
    return Table(["what", "count"], [[name.replace("_", " "), count] for name, count in counts.items() if count])


def _model(run: Run) -> str:
    parts = [run.settings.model]
    if run.options.get("iaa"):
        parts.append(f"gate {run.options['iaa']} x {run.options['iaa_layers']}")
    if run.settings.fuse_images:
        parts.append("images fused" if run.uses_images else "images ignored")
    return ", ".join(filter(None, [*parts, run.settings.control]))
