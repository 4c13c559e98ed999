"""Options that commands share, and flags made from settings."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import DEFAULT_NAME
from posecast.core.settings import Settings, flag, value_type
from posecast.pipeline.datasets import DATASETS

FOLDER = click.Path(file_okay=False, path_type=Path)


def combine[Function: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


dataset = click.argument("dataset", type=click.Choice(list(DATASETS)))
cache = combine(
    click.option(
        "--cache", type=FOLDER, default="shards", envvar="POSECAST_CACHE", show_default=True, show_envvar=True,
        help="Where the shards are.",
    ),
    click.option("--name", default=DEFAULT_NAME, show_default=True, help="The name of the dataset's preparation."),
)  # fmt: skip
preparation = combine(dataset, cache)
raw = click.option("--raw", multiple=True, type=click.Path(), help="A folder or archive to add. May be repeated.")
recipe = click.option("--recipe", metavar="FILE|NAME", help="Settings from a TOML file, or `paper`. Flags override it.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
partial = click.option("--partial", is_flag=True, help="Use the finished shards of an unfinished stage.")
part = click.option("--part", metavar="I/N", help="Do part I of N of the work, as in a job array; 0/N is N/N.")
minutes = click.option("--minutes", type=float, help="Stop cleanly after this long; the same command resumes.")


def settings[Function: Callable[..., Any]](
    *kinds: type[Settings], only: Iterable[str] = ()
) -> Callable[[Function], Function]:
    """Add a flag for each field of `kinds`. An omitted flag arrives as None, so that a stored value is kept."""
    options = []
    for item in (item for kind in kinds for item in fields(kind) if not only or item.name in only):
        kind, about, name = value_type(item.type), item.metadata["about"], flag(item.name)
        if item.default not in (None, "") and "[default" not in about:
            about += f"  [default: {('no', 'yes')[bool(item.default)] if kind is bool else item.default}]"
        if kind is bool:
            options.append(click.option(f"{name}/--no-{name[2:]}", default=None, help=about))
        else:
            choices = item.metadata["choices"]
            options.append(click.option(name, type=click.Choice(choices) if choices else kind, help=about))
    return combine(*options)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def show(result: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], str]) -> None:
    if os.environ.get("RANK", "0") != "0" and "LOCAL_RANK" in os.environ:  # under torchrun only rank 0 prints
        return
    click.echo(json.dumps(result) if as_json else as_text(result).encode(errors="replace").decode())
