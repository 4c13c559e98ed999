"""Putting the report together."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch

from posecast.cache.status import status
from posecast.core.errors import SettingsError
from posecast.core.files import write_atomically
from posecast.motion.animation import animate
from posecast.train.scoring.significance import units_of

from . import differences, figures, tables
from .comparison import Comparison, Variant


def write_report(
    comparison: Comparison, out: Path, pair: tuple[str, str] | None = None, data: str = ""
) -> dict[str, Any]:
    """Write `out/index.html` and the files beside it, and return the JSON of `posecast report`.

    `pair` names the two models whose difference is drawn for each action. `data` replaces the dataset's name.
    """
    scorer, found = comparison.scorer, differences.differences(comparison)
    sheets = {
        "errors": tables.errors_table(comparison),
        "differences": tables.differences_table(found),
        "radius": tables.radius_table(comparison),
        "actions": tables.actions_table(comparison),
        "runs": tables.runs_table(comparison),
        "data": tables.accounting_table(status(scorer.manifest)),
    }
    files = {f"tables/{name}.csv": sheet.csv() for name, sheet in sheets.items()}
    files |= {f"tables/{name}.tex": sheet.latex() for name, sheet in sheets.items()}
    compared = [_named(comparison, name) for name in pair] if pair else [found[0].variant, found[0].baseline]
    with figures.styled():
        drawn = {"horizon": figures.horizon(comparison), "learning": figures.learning(comparison)}
        for name, figure in (drawn | {"actions": figures.actions(*compared)}).items():
            files |= {f"figures/{name}.{kind}": figures.render(figure, kind) for kind in ("png", "pdf")}
    best = min(comparison.variants, key=lambda variant: variant.mpjpe)
    files |= _animations(comparison, best)

    unit, units = units_of(scorer)
    result = {
        "page": str(out / "index.html"),
        "dataset": scorer.windows.dataset,
        "split": scorer.windows.split,
        "protocol": comparison.protocol,
        "windows": len(scorer.numbers),
        "fingerprint": scorer.windows.fingerprint,
        "resampled": {"unit": unit, "count": int(units.max()) + 1},
        "warnings": comparison.warnings,
        "image": differences.verdicts(found),
    }
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(template)
    pictures = {
        name: base64.b64encode(content).decode() for name, content in files.items() if name.endswith(("png", "gif"))
    }
    text = page.render(
        result=result,
        data=data or scorer.windows.dataset,
        windows=scorer.windows,
        sheets=sheets,
        pictures=pictures,
        best=best,
        manifest=scorer.manifest,
    )
    for name, content in (files | {"index.html": text.encode(errors="replace")}).items():
        write_atomically(out / name, content)
    return result | {
        name: [dict(zip(sheets[name].header, row, strict=True)) for row in sheets[name].rows]
        for name in ("errors", "differences", "radius")
    }


def _named(comparison: Comparison, name: str) -> Variant:
    variants = {variant.name: variant for variant in (*comparison.variants, comparison.zero_velocity)}
    if name not in variants:
        raise SettingsError(f"--pair takes two of {'; '.join(variants)}; not {name!r}")
    return variants[name]


def _animations(comparison: Comparison, variant: Variant) -> dict[str, bytes]:
    """Of the windows with the median error and with the largest, for the first seed."""
    scorer, run, errors = comparison.scorer, variant.runs[0], variant.errors[0]
    windows, order = scorer.windows, np.argsort(errors)
    chosen = {"typical": order[len(order) // 2], "worst": order[-1]}
    numbers = scorer.numbers[list(chosen.values())]
    batch = scorer.batches(run if scorer.shows_images(run) else None).gather(torch.from_numpy(numbers))
    forecasts = scorer.forecast(scorer.model(run), batch)[1].cpu().numpy()
    files = {}
    for (kind, row), item, truth, forecast in zip(
        chosen.items(), windows.__getitems__(numbers.tolist()), batch[0].cpu().numpy(), forecasts, strict=True
    ):
        title = f"{kind.capitalize()}, {errors[row]:.0f} mm: {item['action']} ({item['clip']}, frame {item['frame']})"
        files[f"figures/{kind}.gif"] = animate(
            truth,
            windows.window.observed,
            forecast,
            skeleton=run.skeleton,
            fps=run.fps,
            up=windows.up,
            title=title.encode(errors="replace").decode(),
        )
    return files
