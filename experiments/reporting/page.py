"""Putting the report together."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import jinja2
import numpy as np

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import write_atomically
from posecast.experiments.tables import Summary, Table
from posecast.motion.animation import animate
from posecast.motion.style import styled
from posecast.train.scoring.evaluation import open_scorer
from posecast.train.scoring.protocols import horizons_ms
from posecast.train.scoring.scores import Scorer
from posecast.train.scoring.significance import units_of
from posecast.train.transfer import fit_run

from . import figures, sheets
from .comparison import Comparison, caveats, compare
from .differences import differences, image_answers
from .variants import Folder, Variant, find_runs, find_shards, group_seeds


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
    device: str = "auto",
    precision: str = "auto",
) -> Summary:
    """Compare runs in `out/index.html`, and return the JSON of `posecast report`. Print it for the tables.

    A folder of runs stands for all in it, and runs that differ only in their seed are pooled. All are scored on the
    same windows, without the clips that any of them learned from. `cache`, `dataset` and `name` default to the shards
    that the first run was trained on. `pair` names two models to compare for each action, and `title` heads the page.
    """
    found = find_runs(runs)
    manifest = find_shards(found, cache, dataset, name)
    usable = [fit_run(run, manifest) for run in found if run.has_weights]
    if not usable:
        raise PosecastError(f"{found[0].folder} has no weights: it has not trained yet, or they were discarded")
    with open_scorer(manifest, usable, split=split, protocol=protocol, device=device, precision=precision) as scorer:
        comparison = compare(group_seeds(usable), scorer)
        best = min(comparison.variants, key=lambda variant: variant.mpjpe)
        pictures = _animations(scorer, best)
    windows, paired, (unit, units) = scorer.windows, differences(comparison), units_of(scorer)
    at_ms = sheets.usual_horizons(horizons_ms(windows.window.future, windows.fps))
    tables = {
        "errors": sheets.errors(comparison, at_ms),
        "differences": sheets.differences(paired),
        "radius": sheets.radius(comparison),
        "actions": sheets.actions(comparison),
        "runs": sheets.runs(comparison),
        "data": sheets.data(manifest),
    }
    compared = [_named(comparison, name) for name in pair] if pair else [paired[0].variant, paired[0].baseline]
    with styled():
        drawn = {"horizon": figures.horizon(comparison), "learning": figures.learning(comparison)}
        for stem, figure in (drawn | {"actions": figures.actions(*compared)}).items():
            pictures |= {f"{stem}.{kind}": figures.render(figure, kind) for kind in ("png", "pdf")}

    summary = Summary(
        page=str(Path(out, "index.html")),
        dataset=manifest.dataset,
        split=windows.split,
        protocol=protocol,
        windows=len(scorer.numbers),
        fingerprint=windows.fingerprint,
        missing=asdict(windows.missing),
        left_out=list(scorer.left_out),
        resampled={"unit": unit, "count": int(units.max()) + 1},
        warnings=caveats(comparison, [run for run in found if not run.has_weights]),
        image=image_answers(paired),
        **{key: tables[key].records() for key in ("errors", "differences", "radius")},
    )
    summary.text = _text(summary, tables)
    title = title or f"Forecast errors on {manifest.dataset}"
    _write(Path(out), tables, pictures, result=summary, title=title, windows=windows, best=best, manifest=manifest)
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
    blocks = [tables[key].text() for key in ("errors", "radius", "differences") if tables[key].rows]
    return "\n\n".join([*blocks, "\n".join([*lines, *summary["warnings"], f"wrote {summary['page']}"])])


def _named(comparison: Comparison, name: str) -> Variant:
    variants = {variant.name: variant for variant in comparison.rows}
    if name not in variants:
        raise SettingsError(f"--pair takes two of {'; '.join(variants)}; not {name!r}")
    return variants[name]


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
