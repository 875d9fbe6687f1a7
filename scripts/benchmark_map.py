"""Time `cckd map` on a mosaic of a folder's images, beside `cckd predict` on those images as files.

python scripts/benchmark_map.py RUN FOLDER [--side 20000] [--tile 256] [--compress deflate] [--striped]
"""

import statistics
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import rasterio
from peers import run_process

from cckd.runtime.preprocess import Preprocess, load_image
from cckd.runtime.table import number, table
from cckd.runtime.walk import walk_images


def write_mosaic(path: Path, images: list[str], side: int, tile: int, compress: str, tiled: bool) -> None:
    """Fill a square RGB GeoTIFF with the images, over and over, each `tile` pixels wide."""
    sources, preprocess = cycle(images), Preprocess.rgb(tile)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    storage = {"compress": compress, "tiled": tiled, "bigtiff": "if_safer"}
    if compress == "jpeg":
        storage["photometric"] = "ycbcr"
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", **place, **storage) as file:
        for top in range(0, side, tile):
            row = np.hstack([load_image(each, preprocess) for each in islice(sources, -(-side // tile))])
            row = row[: side - top, :side]
            file.write(row.transpose(2, 0, 1), window=((top, top + len(row)), (0, side)))


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--side", default=20_000, help="The mosaic's width and height.")
@click.option("--tile", default=256, help="Best the size of the images, so that both commands resize alike.")
@click.option("--compress", default="deflate", type=click.Choice(["none", "deflate", "lzw", "jpeg"]))
@click.option("--striped", is_flag=True, help="Store the mosaic in rows, not in blocks.")
@click.option("--turns", default=3, help="The commands take turns, and each one's median counts.")
def main(run: Path, folder: Path, side: int, tile: int, compress: str, striped: bool, turns: int) -> None:
    images, tiles = list(walk_images(folder.absolute())), (-(-side // tile)) ** 2
    cckd = Path(sys.executable).with_name("cckd")
    with tempfile.TemporaryDirectory() as scratch:
        mosaic, files = Path(scratch, "mosaic.tif"), Path(scratch, "files")
        write_mosaic(mosaic, images, side, tile, compress, tiled=not striped)
        files.mkdir()
        for index, image in enumerate(islice(cycle(images), tiles)):
            (files / f"{index}{Path(image).suffix}").symlink_to(image)
        commands: dict[str, list[str | Path]] = {
            "predict": [cckd, "predict", run, files],
            "map": [cckd, "map", run, mosaic, "--out", Path(scratch, "map.tif"), "--tile", str(tile)],
        }
        runs = list(zip(*([run_process(each) for each in commands.values()] for _ in range(turns)), strict=True))
    rates = [tiles / statistics.median(seconds for seconds, _ in each) for each in runs]
    rows = [
        [name, *(number(figure, 0) for figure in (rate, 100 * rate / rates[0], max(peak for _, peak in each)))]
        for name, rate, each in zip(commands, rates, runs, strict=True)
    ]
    click.echo(f"{side:,} x {side:,} px, {compress}, {tiles:,} tiles of {tile} px, start-up included")
    click.echo(table(("Command", "Tiles /s", "Of predict %", "Peak MiB"), rows))


if __name__ == "__main__":
    main()
