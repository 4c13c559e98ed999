"""The `posecast` command. Commands are thin, and import what is heavy only when they run."""

import logging
import sys
from itertools import pairwise
from typing import Any

import click

from posecast import __version__
from posecast.core.errors import PosecastError, SettingsError

from .commands import check, demo, export, fetch, inspection, predict, report, stages, submit, sweep, train

prepare, *STAGE_COMMANDS = stages.COMMANDS
TASKS: dict[str, list[click.Command]] = {
    "Forecast": [predict.predict, demo.demo],
    "Prepare data": [*check.COMMANDS, fetch.fetch, prepare],
    "Run one stage of prepare": STAGE_COMMANDS,
    "Inspect prepared data": [*inspection.COMMANDS],
    "Train and compare models": [*train.COMMANDS, sweep.sweep, report.report],
    "Use a cluster or other tools": [submit.submit, export.export],
}
# A later flag overrides an earlier one, as is usual. But whoever repeats one of these is likely to expect both.
CHOOSING_FLAGS = (
    *("--run", "--model", "--init", "--iaa", "--control", "--seed", "--recipe"),
    *("--dataset", "--split", "--protocol", "--part", "--frame", "--video"),
)


class _Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by task, each with its whole first sentence."""
        width = max(map(len, self.commands))
        for task, commands in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if isinstance(command, click.Group) and rest and rest[0] in command.commands:
            _refuse_repeats(command.commands[rest[0]], rest[1:], ctx)
        elif command:
            _refuse_repeats(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, logging to standard error. A wrong setting exits with 2, and a failed job with 1."""
        log, handler = logging.getLogger("posecast"), logging.StreamHandler(sys.stderr)
        log.handlers, log.propagate = [handler], False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except SettingsError as error:
            raise click.UsageError(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (PosecastError, OSError) as error:
            raise click.ClickException(str(error)) from error


def _refuse_repeats(command: click.Command, words: list[str], ctx: click.Context) -> None:
    """Refuse two values for one of `CHOOSING_FLAGS`, of which click would keep only the last."""
    values: dict[str, set[str]] = {each.opts[0]: set() for each in command.params if not each.multiple}
    for word, following in pairwise([*words, ""]):
        flag, equals, value = word.partition("=")
        if flag in CHOOSING_FLAGS and flag in values:
            values[flag].add(value if equals else following)
    for flag, given in values.items():
        if len(given) > 1:
            raise click.UsageError(f"{flag} takes one value, and is given {' and '.join(sorted(given))}", ctx)


main = _Group(
    "posecast",
    commands=[command for commands in TASKS.values() for command in commands],
    help="Forecast human motion: from recordings to HDF5 shards to trained models to live forecasts.",
    epilog="Start with `posecast predict pretrained FILE`, `posecast demo` or `posecast prepare ntu --raw DOWNLOADS`.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(__version__)(main)
