"""`cckd benchmark`."""

from __future__ import annotations

from typing import Any

import click

from ..errors import listing
from . import options


@click.command("benchmark")
@click.argument("bundle")
@click.option("--data", metavar="DATA", help="Labelled images, for accuracy and the time from file to label.")
@options.backend
@options.precision
@options.threads
@options.profile
@click.option("--seconds", type=float, help="The length of each timing.  [default: 3, or 0.5 with --quick]")
@click.option(
    "--batch-sizes",
    default="1,8,32",
    show_default=True,
    metavar="N,N",
    callback=options.whole_numbers,
    help="For throughput.",
)
@click.option(
    "--sustained", "sustained_minutes", type=float, metavar="MINUTES", help="Run each variant on, to show throttling."
)
@click.option("--quick", is_flag=True, help="Measure only accuracy, agreement and the model's latency.")
@click.option("--timeout", type=float, metavar="SECONDS", help="When a variant counts as hung.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False), help="Also save the results here.")
def command(bundle: str, json_file: str | None, **choices: Any) -> None:
    """Measure accuracy, speed, memory and power of each variant that runs here."""
    from ..benchmarking import benchmark, format_benchmark
    from ..bundle import Bundle
    from ..files import check_outputs, write_json

    check_outputs([json_file], [choices["data"], choices["profile"], *Bundle(bundle).files()])
    result = benchmark(bundle, **choices)
    try:
        click.echo(format_benchmark(result))
    finally:  # A closed pipe must not cost the minutes of measuring.
        if json_file:
            write_json(json_file, result)
    if result.problems:
        raise listing("The benchmark is incomplete", result.problems)
