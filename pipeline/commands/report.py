"""`cckd report`."""

import click


@click.command("report")
@click.argument("run")
@click.option(
    "--device", "devices", metavar="FILE.json", multiple=True, help="A board's `cckd benchmark --json`. Repeatable."
)
def command(run: str, devices: tuple[str, ...]) -> None:
    """Write report.html for a run or a comparison."""
    from .. import write_report

    click.echo(write_report(run, devices))
