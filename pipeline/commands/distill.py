"""`cckd distill`."""

import shlex
from typing import Any

import click

from . import options
from .output import show_card


@click.command("distill")
@click.argument("run")
@options.training
def command(run: str, **chosen: Any) -> None:
    """Train the student of a run that has its teacher."""
    from .. import distill

    show_card(distill(run, **chosen), f"cckd export {shlex.quote(run)}")
