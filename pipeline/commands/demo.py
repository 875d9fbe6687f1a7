"""`cckd demo`."""

import click

from . import options
from .output import show_report


@click.command("demo")
@click.option("--out", default="runs/demo", show_default=True, metavar="RUN", help="The run folder.")
@click.option("--data", metavar="DATA", help="Your own labelled images.  [default: generated scenes]")
@options.no_pretrained
def command(out: str, data: str | None, no_pretrained: bool) -> None:
    """Do the whole job in a few minutes."""
    from .. import demo

    demo(out, data, no_pretrained)
    show_report(out)
