"""The `posecast` command. Commands are thin, and import what is heavy only when they run."""

import logging
import sys
from typing import Any

import click

from posecast import __version__
from posecast.core.errors import PosecastError, SettingsError

from .commands import check, demo, export, fetch, inspection, predict, report, stages, submit, sweep, train


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Messages go to standard error; a wrong setting exits with 2 and a failed job with 1."""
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


main = _Group(
    "posecast",
    commands=[
        demo.demo,
        fetch.fetch,
        *check.COMMANDS,
        *stages.COMMANDS,
        *inspection.COMMANDS,
        *train.COMMANDS,
        sweep.sweep,
        submit.submit,
        report.report,
        predict.predict,
        export.export,
    ],
    help="Forecast human motion: raw downloads to HDF5 shards to trained models.",
    epilog="Start with `posecast demo`, or `posecast prepare ntu --raw DOWNLOADS`.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(__version__)(main)
