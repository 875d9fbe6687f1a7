"""`cckd doctor`."""

from __future__ import annotations

import click

from . import options


@click.command("doctor")
@options.profile
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(profile: str | None, as_json: bool) -> None:
    """Show the board, the runtimes found, and how to get those that are missing."""
    import msgspec

    from ..doctor import diagnose, format_diagnosis

    diagnosis = diagnose(profile)
    click.echo(msgspec.json.format(msgspec.json.encode(diagnosis)) if as_json else format_diagnosis(diagnosis))
