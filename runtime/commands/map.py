"""`cckd map`."""

from __future__ import annotations

from typing import Any

import click

from . import options


@click.command("map")
@click.argument("bundle")
@click.argument("raster")
@click.option("--out", required=True, metavar="MAP.tif", help="Confidence, a preview and areas go beside it.")
@click.option(
    "--tile",
    type=click.IntRange(min=1),
    metavar="PIXELS",
    help="Make it cover as much ground as a training image.  [default: a training image's side]",
)
@click.option("--overlap", default=0, metavar="PIXELS", help="Shared by neighbouring tiles, for a finer map.")
@click.option(
    "--min-valid", default=0.9, show_default=True, metavar="SHARE", help="Leave out a tile with less data than this."
)
@click.option("--bands", metavar="N,N,...", help="The raster's bands that stand for those that the model uses.")
@click.option("--geojson", metavar="FILE", help="Also save a polygon for each patch of one class.")
@options.backend
@options.precision
@options.threads
@options.profile
def command(bundle: str, raster: str, out: str, **choices: Any) -> None:
    """Classify a large raster tile by tile, into a GeoTIFF."""
    from ..mapping import format_areas, map_raster

    result = map_raster(bundle, raster, out, **choices)
    others = result.confidence.name, result.preview.name, result.table.name, choices["geojson"]
    click.echo(f"Wrote {result.map}, with {', '.join(filter(None, others))}.", err=True)
    click.echo(format_areas(result.areas))
