"""What `sweep` and `report` print."""

from typing import Any

from .scores import scope
from .text import table


def swept(result: dict[str, Any]) -> str:
    def cell(ours: float | None, theirs: float | None) -> str:
        return ("-" if ours is None else f"{ours:.1f}") + ("" if theirs is None else f" ({theirs:.1f})")

    blocks = []
    for run in (run for run in result["runs"] if run["by_action"]):
        rows = [[name, *map(cell, row["ours"], row["published"])] for name, row in run["rows"].items()]
        rows.append(["zero velocity", *run["zero_velocity"]])
        losses = ", ".join(f"{key} loss {cell(*pair)}" for key, pair in run["losses"].items())
        state = "finished" if run["as_published"] else "not the published recipe and length"
        blocks.append(
            f"{run['name']}: {run['epochs']:.4g} epochs, {state}; mean of {len(run['scores']['weights'])} "
            f"checkpoints; {losses}\n{scope(run['scores'])}\n" + table([["at ms", *map(str, run["at_ms"])], *rows])
        )
    blocks += ["In brackets: the published figure, where protocol and window are the same."] if blocks else []
    return "\n\n".join([*blocks, _over_seeds(result)])


def _over_seeds(result: dict[str, Any]) -> str:
    rows, scored = result["table"], f"{len(result['runs'])} of {result['planned']} runs are scored."
    if not rows:
        return scored
    paper = any(row["paper"] for row in rows)
    lines = [["", "seeds", "MPJPE", *(f"at {ms} ms" for ms in rows[0]["at_ms"]), "zero velocity", *["paper"] * paper]]
    for row in rows:
        seeds = f"{row['seeds']}" + f" ({row['unfinished']} unfinished)" * bool(row["unfinished"])
        figures = [*map(_spread, [row["mpjpe"], *row["at_ms"].values()]), f"{row['zero_velocity']:.2f}"]
        lines.append([row["name"], seeds, *figures, *[f"{row['paper']:.2f}" if row["paper"] else ""] * paper])
    notes = [*dict.fromkeys(scope(run["scores"]) for run in result["runs"]), *result["notes"]]
    notes += ["The paper's figures are of its whole dataset, with joints and a split that it does not name."] * paper
    return "\n".join([table(lines), "", f"Mean ± standard deviation over seeds. {scored}", *notes])


def reported(result: dict[str, Any]) -> str:
    def shown(rows: list[dict[str, Any]]) -> str:
        cells = [[_spread(c) if isinstance(c, dict) else "" if c is None else c for c in row.values()] for row in rows]
        return table([list(rows[0]), *cells])

    resampled = "Intervals resample {count} {unit}, and add the spread between seeds.".format(**result["resampled"])
    answers = [f"The image, for {name}: {answer}" for name, answer in result["image"].items()]
    lines = [shown(result["errors"]), "", shown(result["differences"]), "", resampled, *answers, *result["warnings"]]
    lines += ["", shown(result["radius"]), ""] if result["radius"] else []
    return "\n".join([*lines, f"wrote {result['page']}"])


def _spread(spread: dict[str, Any]) -> str:
    return f"{spread['mean']:.2f}" + ("" if spread["std"] is None else f" ± {spread['std']:.2f}")
