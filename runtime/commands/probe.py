"""`cckd probe`."""

from __future__ import annotations

import click

from . import options


@click.command("probe")
@click.argument("folder")
@options.profile
@click.option("--json", "json_file", required=True, type=click.Path(dir_okay=False), help="Where to save the times.")
def command(folder: str, profile: str | None, json_file: str) -> None:
    """Time the candidates in a probe kit, for `cckd fit`."""
    from pathlib import Path

    from ..files import check_outputs, write_json
    from ..probing import INDEX_NAME, probe

    check_outputs([json_file], [profile, Path(folder, INDEX_NAME)])
    write_json(json_file, probe(folder, profile))
    click.echo(f"Copy {json_file} back, and repeat `cckd fit` with --probes {Path(json_file).name}")
