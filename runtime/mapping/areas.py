"""The ground that each class covers."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import CckdError
from ..files import write_atomic
from ..lazy import require
from ..spreadsheet import csv_text
from ..table import number, table
from .labelling import ClassMap
from .source import Source

_GEOCENTRIC = "EPSG:4978"
_CELLS_AT_ONCE = 1 << 16


class ClassArea(NamedTuple):
    """One class's part of a map. `value` is None for data in tiles with too little of it to be labelled."""

    value: int | None
    label: str
    cells: int
    #: The raster's pixels that hold data.
    pixels: int
    #: Their percentage of the area or, where that is unknown, of the pixels.
    percent: float
    #: On the WGS 84 ellipsoid. None without a CRS.
    area_m2: float | None


def class_areas(result: ClassMap) -> list[ClassArea]:
    """Add up the valid pixels of each class, in the manifest's order."""
    count, source = len(result.classes), result.source
    cells, pixels, areas = np.zeros((3, count + 1))
    for start in range(0, result.labels.size, _CELLS_AT_ONCE):
        places = start + np.flatnonzero(result.pixels.flat[start : start + _CELLS_AT_ONCE])
        labels, valid = np.minimum(result.labels.flat[places], count), result.pixels.flat[places]
        cells += np.bincount(labels, minlength=count + 1)
        pixels += np.bincount(labels, valid, count + 1)
        if source.on_earth and places.size:
            rows, columns = np.divmod(places, result.columns.cells)
            centres = [
                (index * axis.step + np.minimum((index + 1) * axis.step, axis.length)) / 2
                for index, axis in ((columns, result.columns), (rows, result.rows))
            ]
            areas += np.bincount(labels, valid * _pixel_areas_m2(source, *centres), count + 1)
    shares = areas if source.on_earth else pixels
    return [
        ClassArea(
            index if index < count else None,
            label,
            int(cells[index]),
            int(pixels[index]),
            float(100 * shares[index] / (shares.sum() or 1)),
            float(areas[index]) if source.on_earth else None,
        )
        for index, label in enumerate([*result.classes, "(no class)"])
        if index < count or cells[index]
    ]


def write_areas(path: Path, areas: Sequence[ClassArea]) -> None:
    """Save the areas as a CSV file."""
    rows = [
        each._replace(percent=round(each.percent, 4), area_m2=each.area_m2 and round(each.area_m2, 2)) for each in areas
    ]
    text = [["" if cell is None else str(cell) for cell in row] for row in rows]
    write_atomic(path, csv_text([ClassArea._fields, *text]))


def format_areas(areas: Sequence[ClassArea]) -> str:
    """Lay out the areas for people, in the unit that suits their total."""
    total = sum(each.area_m2 or 0 for each in areas)
    unit, m2 = ("km2", 1e6) if total >= 1e7 else ("ha", 1e4) if total >= 1e5 else ("m2", 1)
    rows = [
        (
            *("" if each.value is None else str(each.value), each.label, number(each.cells, 0)),
            *(number(each.area_m2 and each.area_m2 / m2), number(each.percent, 1)),
        )
        for each in areas
    ]
    return table(("Value", "Class", "Cells", f"Area {unit}", "Share %"), rows, text_columns=(1,))


def _pixel_areas_m2(source: Source, columns: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Measure one pixel at each place, in three dimensions, which holds in any projection and at any longitude."""
    xs, ys = source.coordinates(
        columns + np.array([[-0.5], [0.5], [0], [0]]), rows + np.array([[0], [0], [-0.5], [0.5]])
    )
    warp, errors = require("rasterio.warp", "geo"), require("rasterio._err", "geo")
    problem = f"{source.path} has coordinates that do not suit its CRS"
    try:
        points = warp.transform(source.crs, _GEOCENTRIC, xs.ravel(), ys.ravel(), np.zeros(xs.size))
    except errors.CPLE_BaseError as error:
        raise CckdError(f"{problem}: {error}") from error
    # GDAL stops reporting a transformation's failures after twenty, and keeps it for the whole process.
    if not np.isfinite(points).all():
        raise CckdError(f"{problem}.")
    left, right, top, bottom = np.transpose(points).reshape(4, -1, 3)
    return np.linalg.norm(np.cross(right - left, bottom - top), axis=1)
