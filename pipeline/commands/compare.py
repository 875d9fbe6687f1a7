"""`cckd compare`."""

from typing import Any

import click

from . import options
from .output import show_page


@click.command("compare")
@click.argument("data")
@options.out
@click.option("--methods", required=True, metavar="A,B,C", help="Such as none,kd,cckd,hint+kd.")
@click.option("--seeds", type=click.IntRange(min=1), default=3, show_default=True, help="Students for each method.")
@click.option("--scheduler", metavar="ADDRESS", help="Train the students on this Dask cluster.")
@options.training
def command(data: str, out: str, methods: str, **chosen: Any) -> None:
    """Compare distillation methods, with one teacher, one split and equal budgets."""
    from .. import compare
    from ..comparison_results import format_comparison

    click.echo(format_comparison(compare(data, out, methods, **chosen)))
    show_page(out)
