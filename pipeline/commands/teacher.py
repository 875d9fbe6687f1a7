"""`cckd teacher`."""

import shlex
from typing import Any

import click

from . import options
from .output import show_card


@click.command("teacher")
@click.argument("data")
@options.out
@options.training
def command(data: str, out: str, **chosen: Any) -> None:
    """Split the data and fine-tune the teacher."""
    from .. import teacher

    show_card(teacher(data, out, **chosen), f"cckd distill {shlex.quote(out)}")
