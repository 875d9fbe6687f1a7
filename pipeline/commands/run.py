"""`cckd run`."""

from typing import Any

import click

from . import options
from .output import show_report


@click.command("run")
@click.argument("data")
@options.out
@options.training
def command(data: str, out: str, **chosen: Any) -> None:
    """Train, distil, export and measure: the whole job.

    DATA is a folder of class folders, a folder with train/, val/ and test/ above those, a CSV file with
    path,label[,split], or a data set's name: ucm, eurosat, rsscn7, aid or rsc11.
    """
    from .. import run

    run(data, out, **chosen)
    show_report(out)
