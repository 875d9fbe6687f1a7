"""`cckd size`."""

import click
import msgspec


@click.command("size")
@click.argument("archs", metavar="ARCH...", nargs=-1, required=True)
@click.option("--classes", type=int, default=21, show_default=True, metavar="N", help="The number of classes.")
@click.option("--image-size", type=int, default=224, show_default=True, metavar="N", help="Pixels a side.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(archs: tuple[str, ...], classes: int, image_size: int, as_json: bool) -> None:
    """Count parameters and operations, as shares of the first ARCH."""
    from ...export import format_sizes, size

    rows = size(archs, classes, image_size)
    click.echo(msgspec.json.format(msgspec.json.encode(rows)).decode() if as_json else format_sizes(rows))
