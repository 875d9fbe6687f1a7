"""`cckd profiles`."""

from __future__ import annotations

import click


@click.command("profiles")
@click.argument("name", metavar="[NAME|FILE]", required=False)
def command(name: str | None) -> None:
    """List the device profiles, or print one as TOML that you can save and edit."""
    from ..board import resolve_profile
    from ..profile_text import format_profile, format_profiles

    click.echo(format_profiles() if name is None else format_profile(resolve_profile(name)))
