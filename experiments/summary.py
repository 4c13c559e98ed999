"""The final tables of a sweep: the means over seeds, and each run's errors by action."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import msgspec

from posecast.cache.manifest import Manifest
from posecast.cache.missing import find_missing
from posecast.train.scoring.protocols import scope

from .grid import Point, Sweep
from .results import Result
from .table_formats import Cell, Summary, Table, spread


def summarise_sweep(plan: Sweep, manifest: Manifest, points: Sequence[Point]) -> Summary:
    """Return the JSON and the text of `posecast sweep`, from the runs that have a score."""
    scored = [(point, result) for point in points if (result := point.result())]
    missing = find_missing(manifest, any(point.with_features for point in points))
    notes = [f"The preparation is incomplete: {missing}"] if missing else []
    for scores in {point.variant: result.scores for point, result in scored}.values():  # once for all seeds
        notes += [note for note in scores.get("notes", []) if note not in notes]
    runs = [
        {"name": point.folder.name, "variant": point.variant, **msgspec.to_builtins(result), **_by_action(plan, result)}
        for point, result in scored
    ]
    rows = _over_seeds(scored, plan.at_ms)
    summary = Summary(
        dataset=plan.dataset,
        planned=len(points),
        table=rows,
        runs=runs,
        missing=asdict(missing) if missing else None,
        notes=notes,
    )
    blocks = [_run_text(run) for run in runs if run["by_action"]]
    if blocks:
        blocks.append("In brackets: the published figure, where protocol and window are the same.")
    lines = [f"{len(runs)} of {len(points)} runs are scored.", *dict.fromkeys(scope(run["scores"]) for run in runs)]
    if runs and "model" not in plan.grid:
        lines.append(f"The model is {runs[0]['scores']['model']}.")
    if rows:
        blocks.append(_seeds_table(rows).text())
        lines[0] = f"Mean ± standard deviation over seeds. {lines[0]}"
    if any(row["paper"] for row in rows):
        lines.append("The paper's figures are of its whole dataset, with joints and a split that it does not name.")
    summary.text = "\n\n".join([*blocks, "\n".join([*lines, *notes])])
    return summary


def _over_seeds(scored: Sequence[tuple[Point, Result]], at_ms: Sequence[int]) -> list[dict[str, Any]]:
    """Return a row for each variant, pooled over seeds. Unfinished runs are never pooled with finished runs."""
    groups: dict[tuple[str, bool], list[Result]] = {}
    for point, result in scored:
        groups.setdefault((point.variant, result.finished), []).append(result)
    return [
        {
            "name": name,
            "seeds": len(results),
            "unfinished": 0 if finished else len(results),
            "mpjpe": spread(result.scores["mpjpe"] for result in results),
            "at_ms": {ms: spread(result.scores["at_ms"][ms] for result in results) for ms in map(str, at_ms)},
            "zero_velocity": results[0].scores["zero_velocity"]["mpjpe"],
            "paper": results[0].paper,
        }
        for (name, finished), results in groups.items()
    ]


def _seeds_table(rows: Sequence[Mapping[str, Any]]) -> Table:
    beside = [key for key in ("zero_velocity", "paper") if any(row[key] is not None for row in rows)]
    header = ["", "seeds", "MPJPE", *(f"at {ms} ms" for ms in rows[0]["at_ms"]), *(k.replace("_", " ") for k in beside)]
    cells: list[list[Cell]] = []
    for row in rows:
        seeds = f"{row['seeds']} ({row['unfinished']} unfinished)" if row["unfinished"] else row["seeds"]
        cells.append([row["name"], seeds, row["mpjpe"], *row["at_ms"].values(), *(row[key] for key in beside)])
    return Table(header, cells)


def _by_action(plan: Sweep, result: Result) -> dict[str, Any]:
    """Return a run's errors for each action and horizon, beside the published errors."""
    scores = result.scores
    horizons = [str(ms) for ms in plan.at_ms] or [list(scores["at_ms"])[-1]]
    asked = plan.actions or scores["actions"]
    actions = [action for action in asked if action in scores["actions"]]

    def means(figures: Mapping[str, Any], names: list[str]) -> list[float | None]:
        """Return the mean error over the actions `names` at each horizon, or None where `figures` lacks an action."""
        columns = [[figures.get(name, {}).get("at_ms", {}).get(ms) for name in names] for ms in horizons]
        return [fmean(column) if column and None not in column else None for column in columns]

    groups = {action: [action] for action in actions} | {f"mean of these {len(actions)}": actions}
    return {
        "by_action": bool(plan.actions) or scores["mean_over"] == "actions",
        "at_ms": list(map(int, horizons)),
        "rows": {
            title: {"ours": means(scores["per_action"], names), "published": means(result.published, names)}
            for title, names in groups.items()
        },
        "zero_velocity": means(scores["zero_velocity"]["per_action"], actions),
        "unscored_actions": [action for action in asked if action not in actions],
    }


def _run_text(run: Mapping[str, Any]) -> str:
    def cell(ours: float | None, published: float | None = None) -> str:
        return ("-" if ours is None else f"{ours:.1f}") + ("" if published is None else f" ({published:.1f})")

    rows = [[name, *map(cell, row["ours"], row["published"])] for name, row in run["rows"].items()]
    table = Table(["at ms", *map(str, run["at_ms"])], [*rows, ["zero velocity", *map(cell, run["zero_velocity"])]])
    state = "as published" if run["as_published"] else "not the published recipe and length"
    losses = ", ".join(f"{key} loss {cell(*pair)}" for key, pair in run["losses"].items())
    about = f"{run['epochs']:.4g} epochs, {state}; checkpoints averaged: {len(run['scores']['weights'])}; {losses}"
    unscored = [f"The test split has no whole {action}." for action in run["unscored_actions"]]
    return "\n".join([f"{run['name']}: {about}", table.text(), *unscored])
