"""A map as GeoTIFFs, and the side-car file in which GDAL looks for its class names."""

from __future__ import annotations

import re
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from ..files import atomic_path, write_atomic
from ..lazy import require
from .colours import class_colours
from .labelling import ClassMap

# The attribute table's columns: a name, GDAL's code for its type, and GDAL's code for its use.
_FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def side_cars(path: Path) -> list[Path]:
    """List the files that GDAL reads as part of a GeoTIFF: its names and statistics, and its overviews."""
    return [path.with_name(path.name + suffix) for suffix in (".aux.xml", ".ovr")]


def is_map(path: Path) -> bool:
    """Tell whether `write_classes` made a file."""
    try:
        with require("rasterio", "geo").open(path.absolute(), driver="GTiff") as file:
            return file.descriptions == ("class",) and "OVERLAP" in file.tags()
    except OSError:
        return False


def write_classes(path: Path, result: ClassMap) -> None:
    """Save class indices, with a colour table and names."""
    names = [_NOT_XML.sub(" ", name) for name in result.classes]
    colours = class_colours(len(names))
    with _geotiff(path, result, result.labels, result.nodata, "class") as file:
        file.write_colormap(1, dict(enumerate(colours)))
        file.update_tags(1, **{f"CLASS_{index}": name for index, name in enumerate(names)})
    write_atomic(side_cars(path)[0], _names_xml(names, colours))


def write_confidence(path: Path, result: ClassMap) -> None:
    """Save the softmax probability of each cell's class."""
    with _geotiff(path, result, result.confidence, np.nan, "confidence"):
        pass


@contextmanager
def _geotiff(path: Path, result: ClassMap, values: NDArray[Any], nodata: float, title: str) -> Iterator[Any]:
    rasterio, step = require("rasterio", "geo"), result.rows.step
    a, b, c, d, e, f = tuple(result.source.dataset.transform)[:6]
    place = {"crs": result.source.crs, "transform": rasterio.Affine(a * step, b * step, c, d * step, e * step, f)}
    shape = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": values.dtype}
    # GDAL only logs a failure to write as it closes a file, so Python does the writing.
    with atomic_path(path) as scratch, rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", compress="deflate", nodata=nodata, **place, **shape) as file:
            file.set_band_description(1, title)
            file.update_tags(TILE=result.rows.tile, OVERLAP=result.rows.tile - step)
            yield file
            file.write(values, 1)
        scratch.write_bytes(memory.getbuffer())
    for stale in side_cars(path):
        stale.unlink(missing_ok=True)


def _names_xml(names: list[str], colours: list[tuple[int, int, int]]) -> str:
    def add(parent: ElementTree.Element, tag: str, text: object = "", **attributes: Any) -> ElementTree.Element:
        child = ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
        child.text = str(text)
        return child

    root = ElementTree.Element("PAMDataset")
    band = add(root, "PAMRasterBand", band=1)
    add(band, "Description", "class")
    categories, table = add(band, "CategoryNames"), add(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, field in enumerate(_FIELDS):
        definition = add(table, "FieldDefn", index=index)
        for tag, text in zip(("Name", "Type", "Usage"), field):
            add(definition, tag, text)
    for index, (name, colour) in enumerate(zip(names, colours)):
        add(categories, "Category", name)
        row = add(table, "Row", index=index)
        for cell in (index, name, *colour):
            add(row, "F", cell)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
