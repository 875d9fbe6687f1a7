"""`cckd check`."""

from __future__ import annotations

from typing import Any

import click

from . import options

_OUTPUT = click.Path(dir_okay=False)


@click.command("check")
@click.argument("bundle")
@click.option("--data", required=True, metavar="DATA", help="Labelled images. Their test part is used, or else all.")
@options.backend
@options.precision
@click.option("--require", multiple=True, metavar="BACKEND[/PRECISION]", help="Fail if this cannot run here.")
@click.option("--max-drop", type=float, metavar="POINTS", help="Accuracy lost.  [default: the bundle's budget]")
@click.option("--max-class-drop", type=float, metavar="POINTS", help="Accuracy lost in the worst class.")
@click.option("--min-accuracy", type=float, metavar="PERCENT", help="Images labelled correctly.")
@click.option("--min-agreement", type=float, metavar="PERCENT", help="Images labelled as FP32 labels them.")
@click.option("--max-latency-ms", type=float, metavar="MS", help="The model's median latency at batch 1.")
@click.option("--max-slowdown", type=float, metavar="PERCENT", help="Latency over the baseline's.  [default: 50]")
@click.option("--max-size-mb", type=float, metavar="MB", help="The size of a variant's files.")
@click.option("--bounds", metavar="FILE", help="Read bounds from a TOML file. Flags take precedence.")
@click.option("--baseline", metavar="FILE", help="Also compare with this stored result.")
@click.option("--write-baseline", type=_OUTPUT, help="Store the result, if it passes.")
@click.option("--junit", type=_OUTPUT, help="Write JUnit XML.")
@click.option("--markdown", type=_OUTPUT, help="Write a Markdown summary.")
@click.option("--json", type=_OUTPUT, help="Write every figure and every flipped image.")
@options.threads
@options.profile
def command(bundle: str, data: str, **settings: Any) -> None:
    """Fail if a variant has lost accuracy on held-out images.

    A bound that you state is held against the observed figure. The defaults allow for sampling noise.
    The exit status is 0 if the gate passed, 1 if a check failed, and 2 if it could not run.
    """
    from ..gate import check
    from ..gate.summary import text_summary

    result = check(bundle, data, **settings)
    click.echo(text_summary(result))
    if not result.passed:
        raise click.exceptions.Exit(1)
