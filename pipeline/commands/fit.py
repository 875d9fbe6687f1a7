"""`cckd fit`."""

from typing import Any

import click

from ...runtime.commands.options import whole_numbers
from . import options
from .output import show_report


@click.command("fit")
@click.argument("data")
@options.out
@click.option(
    "--max-latency-ms", type=float, metavar="MS", help="The median at batch 1, on the --profile or else here."
)
@click.option("--max-size-mb", type=float, metavar="MB", help="The size of the model's file.")
@click.option("--min-accuracy", type=float, metavar="PERCENT", help="Find the fastest model that reaches this.")
@click.option("--minutes", type=float, default=60, show_default=True, help="The time allowance, teacher included.")
@click.option(
    "--sizes", metavar="N,N,...", callback=whole_numbers, help="The input sizes to try.  [default: 64 to 224]"
)
@click.option("--probes", metavar="FILE", help="The times that the probe kit wrote on the board.")
@click.option("--scheduler", metavar="ADDRESS", help="Train the candidates on this Dask cluster.")
@options.training
@click.pass_context
def command(context: click.Context, /, data: str, out: str, **chosen: Any) -> None:
    """Find the best model that meets a budget of latency, size or accuracy.

    It exits with status 1, and shows the nearest, if nothing does.
    """
    from .. import fit
    from ..fitting.summary import format_search
    from ..report import read_report
    from ..run_folder import RunFolder

    search, report = fit(data, out, **chosen), None
    if search.winner:
        show_report(out)
        click.echo()
        report = read_report(RunFolder(out))
    click.echo(format_search(search, report))
    context.exit(0 if search.met else 1)
