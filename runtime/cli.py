"""The command line of a board, and the error handling that the whole CLI shares."""

from __future__ import annotations

import importlib
import io
import logging
import sys
import traceback
from typing import Any

import click

from .errors import CckdError

BOARD_COMMANDS = {
    name: f"{__package__}.commands.{name}"
    for name in ("predict", "map", "benchmark", "check", "build", "probe", "doctor", "profiles")
}


class CouldNotRun(click.ClickException):
    """Exit status 2. Status 1 is kept for a check that failed."""

    exit_code = 2


class Commands(click.Group):
    """A group whose commands are imported by name, so that one command does not pay for the others."""

    def __init__(self, modules: dict[str, str], **settings: Any) -> None:
        super().__init__("cckd", context_settings={"help_option_names": ["-h", "--help"]}, **settings)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(self._modules[cmd_name]).command if cmd_name in self._modules else None

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        logger = logging.getLogger("cckd")
        logger.handlers, logger.propagate = [logging.StreamHandler()], False
        logger.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except CckdError as error:
            raise CouldNotRun(str(error)) from error
        except OSError as error:
            raise CouldNotRun(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
        except Exception as error:
            traceback.print_exc()
            raise CouldNotRun(f"cckd failed unexpectedly: {error}") from error


main = Commands(BOARD_COMMANDS, help="Run, measure and check a cckd bundle on this machine.")
