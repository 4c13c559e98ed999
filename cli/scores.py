"""Scores as tables for people."""

from typing import Any

from .text import table


def scope(result: dict[str, Any]) -> str:
    over = f"the actions {', '.join(result['actions'])}" if result["mean_over"] == "actions" else "windows"
    return (
        f"{result['dataset']} {result['split']}, protocol {result['protocol']}: {result['windows']:,} windows of "
        f"{result['observed']} + {result['future']} frames{' with features' * result['with_features']}, "
        f"{result['joints']} joints, in mm, mean over {over}"
    )


def evaluated(result: dict[str, Any]) -> str:
    columns: dict[str, Any] = {result["model"]: result, "without image": result.get("without_image")}
    columns = {name: c for name, c in columns.items() if c} | {"zero-velocity": result["zero_velocity"]}
    horizons = [[f"at {ms} ms", *(c["at_ms"][ms] for c in columns.values())] for ms in result["at_ms"]]
    overall = ["MPJPE", *(f"{c['mpjpe']:.2f}" for c in columns.values())]
    actions = [
        [name, own["windows"], *(c["per_action"][name]["mpjpe"] for c in columns.values())]
        for name, own in result["per_action"].items()
    ]
    tables = table([["action", "windows", *columns], *actions]), table([["", *columns], *horizons, overall])
    covers = "The {coverage:.0%} radius is {mean_mm:.0f} mm on average, and covers {covered:.1%} of the joints."
    return "\n\n".join([*tables, *([covers.format(**result["radius"])] if result.get("radius") else []), scope(result)])
