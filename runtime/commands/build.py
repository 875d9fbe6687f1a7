"""`cckd build`."""

from __future__ import annotations

from typing import Any

import click

from . import options


@click.command("build")
@click.argument("bundle")
@options.precision
@options.profile
@click.option("--force", is_flag=True, help="Build again what is already cached.")
def command(bundle: str, **choices: Any) -> None:
    """Build a bundle's TensorRT engines for this board, ahead of first use."""
    from ..engines import build
    from ..table import table

    rows = [
        (engine.precision, "built" if engine.built else "cached", engine.device, str(engine.path))
        for engine in build(bundle, **choices)
    ]
    click.echo(table(("Precision", "Engine", "Device", "File"), rows, text_columns=range(4)))
