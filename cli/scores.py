"""Scores as text for people."""

from typing import Any

from posecast.train.scoring.protocols import scope

from .text import table

HORIZONS = 4  # in the headline's table


def evaluated(result: dict[str, Any], tables: bool = False) -> str:
    """Return the headline of `evaluate`, and with `tables` the errors for every horizon, joint and action."""
    columns: dict[str, Any] = {result["model"]: result, "without image": result.get("without_image")}
    columns |= {"zero-velocity": result["zero_velocity"], "constant-velocity": result["constant_velocity"]}
    columns = {name: scores for name, scores in columns.items() if scores}
    horizons = list(result["at_ms"])
    few = dict.fromkeys(horizons[(len(horizons) * k - 1) // HORIZONS] for k in range(1, HORIZONS + 1))
    kinds = {"root": "root trajectory", "pose": "root-relative pose"} if result["root"] else {}
    rows = [["", "MPJPE", *kinds.values(), *(f"at {ms} ms" for ms in few)]]
    for name, own in columns.items():
        rows.append([name, f"{own['mpjpe']:.2f}", *(own[k]["mpjpe"] for k in kinds), *(own["at_ms"][ms] for ms in few)])
    lines = [scope(result), *result["notes"]]
    if radius := result.get("radius"):
        covers = "The {coverage:.0%} radius is {mean_mm:.0f} mm on average, and covers {covered:.1%} of the joints."
        lines.insert(0, covers.format(**radius))
    parts = [table(rows), "\n".join(lines)]
    if not tables:
        return "\n\n".join(parts) + "\n--tables adds the error for every horizon, joint and action."
    every = columns.values()
    actions = [
        [name, own["windows"], *(scores["per_action"][name]["mpjpe"] for scores in every)]
        for name, own in result["per_action"].items()
    ]
    parts += [
        table([["horizon", *columns], *([f"{ms} ms", *(c["at_ms"][ms] for c in every)] for ms in horizons)]),
        table([["joint", *columns], *([j, *(c["per_joint"][j] for c in every)] for j in result["per_joint"])]),
        table([["action", "windows", *columns], *actions]),
    ]
    return "\n\n".join(parts)
