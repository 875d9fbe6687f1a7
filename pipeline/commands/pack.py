"""`cckd pack`."""

from typing import Any

import click


@click.command("pack")
@click.argument("bundle")
@click.option("--profile", required=True, metavar="NAME|FILE", help="The board's profile.")
@click.option("--out", required=True, metavar="KIT", help="The archive to write, such as kit.tar.gz.")
@click.option("--jetpack", type=int, metavar="MAJOR", help="The board's JetPack.  [default: the profile's first]")
@click.option("--data", metavar="DATA", help="Include the held-out part of these labelled images.")
@click.option("--wheels", is_flag=True, help="Include the libraries, for a board with no network.")
@click.option("--python", metavar="3.N", help="The Python that the wheels are for.  [default: the JetPack's, or 3.11]")
@click.option("--machine", default="aarch64", show_default=True, metavar="NAME", help="aarch64 or x86_64.")
def command(bundle: str, profile: str, out: str, **settings: Any) -> None:
    """Make one archive that runs a bundle on a board."""
    from ...export.kit import pack

    kit = pack(bundle, profile, out, **settings)
    click.echo(f"Wrote {kit.path} ({kit.path.stat().st_size / 1e6:,.1f} MB) with {', '.join(kit.index.variants)}.")
    click.echo(f"On the board: {kit.command}")
