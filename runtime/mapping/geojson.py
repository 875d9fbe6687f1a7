"""A map as GeoJSON (RFC 7946): a polygon for each patch of one class."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ..files import atomic_path
from ..lazy import require
from ..parallel import chunks
from .labelling import ClassMap

# In degrees, about a millimetre.
_DIGITS = 8
_START = '{"type": "FeatureCollection", "generator": "cckd", "features": ['


def is_map_geojson(path: Path) -> bool:
    """Tell whether `write_geojson` made a file."""
    with path.open("rb") as file:
        return file.read(len(_START)) == _START.encode()


def write_geojson(path: Path, result: ClassMap) -> None:
    """Save the patches in longitude and latitude, cut at the raster's edge and at the antimeridian."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(_START)
        for count, feature in enumerate(_features(result)):
            file.write((",\n" if count else "\n") + json.dumps(feature, ensure_ascii=False))
        file.write("\n]}\n")


def _features(result: ClassMap) -> Iterator[dict[str, Any]]:
    shapes, warp = require("rasterio.features", "geo").shapes, require("rasterio.warp", "geo")
    for patches in chunks(shapes(result.labels, result.labels != result.nodata), 1000):
        placed = [
            {**shape, "coordinates": [_placed(ring, result) for ring in shape["coordinates"]]} for shape, _ in patches
        ]
        for (_, value), shape in zip(
            patches, warp.transform_geom(result.source.crs, "EPSG:4326", placed, precision=_DIGITS)
        ):
            for rings in [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]:
                wound = [_wound(ring, outer=not position) for position, ring in enumerate(rings)]
                yield {
                    "type": "Feature",
                    "properties": {"value": int(value), "label": result.classes[int(value)]},
                    "geometry": {"type": "Polygon", "coordinates": wound},
                }


def _placed(ring: list[tuple[float, float]], result: ClassMap) -> list[list[float]]:
    """Turn cells into the raster's CRS, with a point at every corner, so that neighbours still meet once projected."""
    corners = np.array(ring)
    along = np.concatenate([[0], np.abs(np.diff(corners, axis=0)).sum(axis=1).cumsum()])
    columns, rows = (
        np.minimum(np.interp(np.arange(along[-1] + 1), along, cells) * axis.step, axis.length)
        for cells, axis in zip(corners.T, (result.columns, result.rows))
    )
    return np.transpose(result.source.coordinates(columns, rows)).tolist()


def _wound(ring: list[Any], outer: bool) -> list[Any]:
    """Make an outer ring run anticlockwise, and a hole clockwise."""
    x, y = (np.array(ring) - ring[0]).T
    return ring if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) == outer else ring[::-1]
