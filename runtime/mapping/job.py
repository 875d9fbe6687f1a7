"""`cckd map` as a function."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple, Sequence

from ...profiles import Profile
from ..bands import band_numbers
from ..bundle import Bundle
from ..classifier import Classifier
from ..errors import CckdError
from ..files import StrPath, check_outputs
from .areas import ClassArea, class_areas, write_areas
from .geojson import is_map_geojson, write_geojson
from .geotiff import is_map, side_cars, write_classes, write_confidence
from .labelling import ClassMap
from .preview import write_preview
from .source import open_source
from .thumbnail import Thumbnail

log = logging.getLogger(__name__)


class MapResult(NamedTuple):
    """The files of a map, and the area of each class."""

    map: Path
    confidence: Path
    preview: Path
    table: Path
    areas: list[ClassArea]


def map_raster(
    bundle: StrPath,
    raster: StrPath,
    out: StrPath,
    tile: int | None = None,
    *,
    overlap: int = 0,
    min_valid: float = 0.9,
    bands: Sequence[int] | str | None = None,
    geojson: StrPath | None = None,
    backend: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    profile: Profile | StrPath | None = None,
) -> MapResult:
    """Classify a raster tile by tile, as `cckd map` does. It needs the extra `geo`.

    Args:
        bundle, backend, precision, threads, profile: As for `Classifier`.
        raster: A file that GDAL reads, with the bands and the type of the training images.
        out: The GeoTIFF of classes. The confidence, the preview and the areas go beside it.
        tile: The side of what the model sees at once, in the raster's pixels. By default, a training image's.
        overlap: The pixels that neighbouring tiles share. A pixel of the map is `tile - overlap` wide.
        min_valid: The share of a tile that must hold data for it to be labelled.
        bands: The raster's bands that stand for those of the training images, counted from 1.
        geojson: Also save polygons here.

    Raises:
        CckdError: The raster does not suit the model or is damaged, or an output would replace an input, or any
            file but an earlier map's.
    """
    opened = Bundle(bundle)
    preprocess = opened.manifest.preprocess
    tile = opened.manifest.scene_size if tile is None else tile
    if tile is None:
        raise CckdError(f"{bundle} does not say how large its training images were. Give their side as --tile.")
    if not 0 <= overlap < tile:
        raise CckdError(f"The overlap must be at least 0 and less than the tile ({tile} px), not {overlap}.")
    if not 0 <= min_valid <= 1:
        raise CckdError(f"The share of valid pixels must be from 0 to 1, not {min_valid}.")
    path = Path(out)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise CckdError(f"Cannot write {out}: a map is a GeoTIFF, so end its name with .tif.")
    confidence, preview, table = (path.with_suffix(end) for end in (".confidence.tif", ".preview.png", ".areas.csv"))

    numbers = band_numbers(bands) if isinstance(bands, str) else bands
    with open_source(raster, preprocess.bands, numbers) as source:
        outputs = [path, confidence, preview, table, *side_cars(path), *side_cars(confidence), geojson]
        check_outputs(outputs, [raster, *source.dataset.files, profile, *opened.files()])
        _check_replaceable([path, confidence, preview, table], geojson)
        if geojson and not source.on_earth:
            raise CckdError(f"GeoJSON is in longitude and latitude, and {raster} has no CRS that gives them.")
        result = ClassMap(source, opened.manifest.classes, tile, tile - overlap)
        if min(source.dataset.shape) < tile:
            log.warning("%s is smaller than a tile of %d px, so it is stretched to fill one.", raster, tile)
        thumbnail = Thumbnail(source, as_it_is=preprocess.bands == "RGB")
        with Classifier(opened, backend, precision, threads=threads, profile=profile, _preload=False) as classifier:
            log.info("Mapping %s tile(s) of %d px with %s.", f"{result.labels.size:,}", tile, classifier.variant.name)
            result.fill(classifier, min_valid, thumbnail.add)
        if (result.labels == result.nodata).all():
            log.warning("The map is empty: no tile of %s has enough data. See its nodata and --min-valid.", raster)
        elif count := result.pixels[result.labels == result.nodata].astype(bool).sum():
            log.info("%d cell(s) with data get no class, since their tiles have too little. See --min-valid.", count)

        write_classes(path, result)
        write_confidence(confidence, result)
        areas = class_areas(result)
        write_areas(table, areas)
        write_preview(preview, result, thumbnail, areas)
        if geojson:
            write_geojson(Path(geojson), result)
    return MapResult(path, confidence, preview, table, areas)


def _check_replaceable(files: Sequence[Path], geojson: StrPath | None) -> None:
    """Refuse to replace anything but an earlier map, which is the first of `files`, and what went with it."""
    foreign = [] if is_map(files[0]) else [each for each in files if each.exists()]
    if geojson and Path(geojson).exists() and not is_map_geojson(Path(geojson)):
        foreign.append(Path(geojson))
    if foreign:
        raise CckdError(f"{foreign[0]} exists, and is not part of an earlier map. Remove it, or choose another name.")
