"""Reading every band of an image, in the file's own type."""

from __future__ import annotations

import math
import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .bands import MAX_BANDS
from .files import StrPath
from .header import Header, check_size
from .lazy import require

# Each codec has a RuntimeError of its own, and tifffile lets the others through for tags that make no sense.
_DAMAGE = (RuntimeError, LookupError, TypeError, ArithmeticError, AttributeError, struct.error, zlib.error)


class Raster(NamedTuple):
    """H x W x bands values, and the value that the file declares as missing, if it has a finite one."""

    values: NDArray[Any]
    nodata: tuple[float, ...] = ()


def as_raster(array: NDArray[Any], nodata: tuple[float, ...] = ()) -> Raster:
    """Check an H x W (x bands) array of numbers. Raises ValueError."""
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise ValueError(f"expected numbers as height x width x bands, not {array.dtype} of shape {array.shape}")
    return Raster(np.atleast_3d(np.asarray(array)), nodata)


def decode_raster(path: StrPath, header: Header) -> Raster:
    """Decode a TIFF, PNG or JPEG 2000 file. Raises ValueError for a damaged one."""
    if header.layout.bands > MAX_BANDS:
        raise ValueError(f"{header.layout.bands} bands is over the limit of {MAX_BANDS}")
    check_size(header.width, header.height, header.layout.bands)
    try:
        if header.format == "TIFF":
            with require("tifffile", "geo").TiffFile(path) as file:
                return _decode_tiff(file)
        codecs = require("imagecodecs", "geo")
        decode = codecs.png_decode if header.format == "PNG" else codecs.jpeg2k_decode
        # A PNG's transparent colour comes back as one more band.
        return Raster(as_raster(decode(Path(path).read_bytes())).values[..., : header.layout.bands])
    except _DAMAGE as error:
        raise ValueError(f"the file is damaged ({error})") from error


def _decode_tiff(file: Any) -> Raster:
    series, page = file.series[0], file.pages[0]
    shape = series.shape
    # The bands are a pixel's samples, or else pages. An array that was saved as pages has them on its shorter end.
    first = len(shape) == 3 and (series.axes[0] == "S" if "S" in series.axes else shape[0] < shape[2])
    height, width, *rest = (*shape[1:], shape[0]) if first else shape
    check_size(width, height, math.prod(rest))
    # tifffile would pad an LZW strip that ends early.
    ends = (start + length for each in series for start, length in zip(each.dataoffsets, each.databytecounts))
    if max(ends, default=0) > file.filehandle.size:
        raise ValueError("the file is truncated")
    values = series.asarray(maxworkers=1)
    values = _upright(np.moveaxis(values, 0, 2) if first else values, page.tags.valueof("Orientation", 1))
    nodata = float(str(page.tags.valueof("GDAL_NODATA", "nan")).replace(",", "."))
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            nodata = float(values.dtype.type(nodata))
    return as_raster(values, (nodata,) if math.isfinite(nodata) else ())


def _upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
