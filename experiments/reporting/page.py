"""`report`: scoring runs, and writing the HTML page with its tables and figures."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import jinja2
import numpy as np

from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.experiments.grid import horizon_frames
from posecast.experiments.table_formats import Summary, Table
from posecast.motion.animation import animate
from posecast.train.scoring.evaluation import BASELINES, open_scorer
from posecast.train.scoring.protocols import horizons_ms
from posecast.train.scoring.scorer import Scorer
from posecast.train.scoring.significance import units_of
from posecast.train.transfer import fit_run

from . import figures, sheets
from .comparison import caveats, compare
from .differences import differences, image_answers
from .strip import choose_window, draw_strip
from .variants import Folder, Variant, baseline, find_runs, find_shards, find_variant, group_seeds, relabel

MAX_STRIP_MODELS = 6


def report(
    runs: Folder | Sequence[Folder],
    out: Folder = "report",
    *,
    dataset: str | None = None,
    cache: Folder | None = None,
    name: str | None = None,
    split: str | Sequence[str] = "test",
    protocol: str = "all",
    pair: Sequence[str] | None = None,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    at_ms: Sequence[int] = (),
    single_column: bool = False,
    clip: str | None = None,
    frame: int | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Summary:
    """Compare runs in `out/index.html`, and return the JSON of `posecast report`. Printed, it shows tables.

    A folder of runs is expanded, and runs that differ only in their seed are pooled. All runs are scored on the
    same windows, without the clips that any of them learned from. `cache`, `dataset` and `name` default to the shards
    that the first run was trained on. `pair` names two models to compare for each action, and `title` heads the page.

    For a paper: `labels` maps a model's name in the tables, or its folder, to another name. `at_ms` are the horizons of
    the tables and the pose strip. `clip` and `frame` choose the strip's window. `single_column` narrows the figures.
    """
    found = find_runs(runs)
    manifest = find_shards(found, cache, dataset, name)
    usable = [fit_run(run, manifest) for run in found if run.has_weights]
    if not usable:
        raise PosecastError(f"{found[0].folder} has no weights: it has not trained yet, or they were discarded")
    variants, baselines = group_seeds(usable), list(map(baseline, BASELINES))
    labelled = {label: name for name, label in (labels or {}).items()}
    compared = [find_variant([*variants, *baselines], labelled.get(each, each), "--pair") for each in pair or ()]
    relabel([*variants, *baselines], labels or {})
    with open_scorer(manifest, usable, split=split, protocol=protocol, device=device, precision=precision) as scorer:
        windows, number = scorer.windows, choose_window(scorer, clip, frame)
        horizon_frames(at_ms, windows.window.future, windows.fps)
        comparison = compare(scorer, variants, baselines)
        ranked = sorted(variants, key=lambda variant: variant.mpjpe)
        pictures = _animations(scorer, ranked[0])
        shown = [variant for variant in variants if variant in ranked[:MAX_STRIP_MODELS]]
        strip = draw_strip(scorer, shown, number, at_ms, single_column)
    paired, (unit, units) = differences(comparison), units_of(scorer)
    at_ms = at_ms or sheets.usual_horizons(horizons_ms(windows.window.future, windows.fps))
    tables = {
        "errors": sheets.errors(comparison, at_ms),
        "root": sheets.errors(comparison, at_ms, "root"),
        "pose": sheets.errors(comparison, at_ms, "pose"),
        "joints": sheets.joints(comparison),
        "differences": sheets.differences(paired),
        "radius": sheets.radius(comparison),
        "actions": sheets.actions(comparison),
        "runs": sheets.runs(comparison),
        "data": sheets.data(manifest),
    }
    ours, theirs = compared or (paired[0].variant, paired[0].baseline)
    drawn = {
        "horizon": figures.horizon(comparison, single_column),
        "learning": figures.learning(comparison, single_column),
        "actions": figures.actions(ours, theirs, single_column),
        "poses": strip,
    }
    pictures |= {f"{stem}.{kind}": figure.render(kind) for stem, figure in drawn.items() for kind in ("png", "pdf")}

    summary = Summary(
        page=str(Path(out, "index.html")),
        dataset=manifest.dataset,
        split=windows.split,
        protocol=protocol,
        windows=len(scorer.numbers),
        fingerprint=windows.fingerprint,
        missing=asdict(windows.missing) if windows.missing else None,
        left_out=list(scorer.left_out),
        resampled={"unit": unit, "count": int(units.max()) + 1},
        warnings=caveats(comparison, [run for run in found if not run.has_weights]),
        drawn_window={key: windows[number][key] for key in ("clip", "frame", "action")},
        image=image_answers(paired),
        **{key: tables[key].records() for key in ("errors", "root", "pose", "joints", "differences", "radius", "runs")},
    )
    summary.text = _text(summary, tables)
    title = title or f"Forecast errors on {manifest.dataset}"
    _write(Path(out), tables, pictures, result=summary, title=title, windows=windows, best=ranked[0], manifest=manifest)
    return summary


def _write(out: Path, tables: Mapping[str, Table], pictures: Mapping[str, bytes], **context: object) -> None:
    for name, table in tables.items():
        write_atomically(out / "tables" / f"{name}.csv", table.csv().encode("utf-8-sig", "replace"))
        write_atomically(out / "tables" / f"{name}.tex", table.latex().encode(errors="replace"))
    for name, content in pictures.items():
        write_atomically(out / "figures" / name, content)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    embedded = {name: base64.b64encode(content).decode() for name, content in pictures.items()}
    page = template.render(tables=tables, pictures=embedded, **context)
    write_atomically(out / "index.html", page.encode(errors="replace"))


def _text(summary: Summary, tables: Mapping[str, Table]) -> str:
    lines = ["Intervals resample {count} {unit}, and add the spread between seeds.".format(**summary["resampled"])]
    lines += [f"The image, for {name}: {answer}" for name, answer in summary["image"].items()]
    blocks = [tables[key].text() for key in ("errors", "root", "pose", "radius", "differences") if tables[key].rows]
    return "\n\n".join([*blocks, "\n".join([*lines, *summary["warnings"], f"wrote {summary['page']}"])])


def _animations(scorer: Scorer, variant: Variant) -> dict[str, bytes]:
    """Animate the first seed's windows with the median error and with the largest."""
    windows, errors, files = scorer.windows, variant.scores[0].by_window, {}
    order = np.argsort(errors)
    for kind, row in {"typical": order[len(order) // 2], "worst": order[-1]}.items():
        (observed,), (forecast,), (truth,) = scorer.forecast(variant.runs[0], scorer.numbers[[row]])
        item = windows[scorer.numbers[row]]
        title = f"{kind.capitalize()}, {errors[row]:.0f} mm: {item['action']} ({item['clip']}, frame {item['frame']})"
        files[f"{kind}.gif"] = animate(
            np.concatenate([observed, truth]), len(observed), forecast,
            skeleton=windows.skeleton, fps=windows.fps, up=windows.up, title=title.encode(errors="replace").decode(),
        )  # fmt: skip
    return files
