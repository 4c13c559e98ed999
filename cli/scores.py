"""Scores as tables for people."""

from typing import Any

from .text import table


def _scope(result: dict[str, Any]) -> str:
    over = f"the actions {', '.join(result['actions'])}" if result["mean_over"] == "actions" else "windows"
    return (
        f"{result['dataset']} {result['split']}, protocol {result['protocol']}: {result['windows']:,} windows of "
        f"{result['observed']} + {result['future']} frames{' with features' * result['with_features']}, "
        f"{result['joints']} joints, in mm, mean over {over}"
    )


def evaluated(result: dict[str, Any]) -> str:
    columns = {result["model"]: result, "zero-velocity": result["zero_velocity"]}
    horizons = [[f"at {ms} ms", *(c["at_ms"][ms] for c in columns.values())] for ms in result["at_ms"]]
    overall = ["MPJPE", *(f"{c['mpjpe']:.2f}" for c in columns.values())]
    actions = [
        [name, own["windows"], *(c["per_action"][name]["mpjpe"] for c in columns.values())]
        for name, own in result["per_action"].items()
    ]
    tables = table([["action", "windows", *columns], *actions]), table([["", *columns], *horizons, overall])
    return "\n\n".join([*tables, _scope(result)])


def swept(result: dict[str, Any]) -> str:
    def cell(ours: float | None, theirs: float | None) -> str:
        return ("-" if ours is None else f"{ours:.1f}") + ("" if theirs is None else f" ({theirs:.1f})")

    blocks = []
    for run in result["runs"]:
        rows = [[name, *map(cell, row["ours"], row["published"])] for name, row in run["rows"].items()]
        rows.append(["zero velocity", *run["zero_velocity"]])
        losses = ", ".join(f"{key} loss {cell(*pair)}" for key, pair in run["losses"].items())
        state = "finished" if run["as_published"] else "not the published recipe and length"
        blocks.append(
            f"{run['name']}: {run['epochs']:.4g} epochs, {state}; mean of {len(run['scores']['weights'])} "
            f"checkpoints; {losses}\n{_scope(run['scores'])}\n" + table([["at ms", *map(str, run["at_ms"])], *rows])
        )
    return "\n\n".join([*blocks, "In brackets: the published figure, where protocol and window are the same."])
