"""Opening 8-bit grey and colour images with Pillow, and refusing what it would clip or cut to three bands."""

from __future__ import annotations

import logging
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from .bands import Layout
from .files import StrPath
from .header import check_size, read_header, tiff_layout
from .raster import decode_raster

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_TOO_DEEP = "it has more than 8 bits a band"

# Pillow logs this for every multi-band TIFF, and then raises an error too.
logging.getLogger("PIL.TiffImagePlugin").addFilter(lambda record: "More samples per pixel" not in str(record.msg))


def open_rgb(path: StrPath) -> Image.Image:
    """Open a file, without decoding it where Pillow can read it. Raises ValueError or OSError."""
    image = open_ordinary(path)
    if image is not None:
        return image
    header = read_header(path)
    if header is None:
        raise ValueError("not an image in a format that cckd reads" if os.path.getsize(path) else "the file is empty")
    if header.layout not in (Layout(1, "uint8"), Layout(3, "uint8")):
        raise ValueError(f"it has {header.layout}, and the model takes 8-bit grey or RGB images")
    return from_array(decode_raster(path, header).values)


def open_ordinary(path: StrPath) -> Image.Image | None:
    """Open a file that Pillow shows in full, apart from alpha. Return None for any other."""
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        return None
    try:
        check_size(*image.size)
        if _is_ordinary(image):
            return image
        if image.format == "PPM":
            raise ValueError(f"{_TOO_DEEP}, which cckd reads only from TIFF, PNG and JPEG 2000")
    except BaseException:
        image.close()
        raise
    image.close()
    return None


def from_pillow(image: Image.Image) -> Image.Image:
    """Check and copy the caller's own image."""
    check_size(*image.size)
    if not _is_ordinary(image):
        raise ValueError(f"{_TOO_DEEP} or more than three bands, and the model takes 8-bit grey or RGB images")
    return image.copy()


def from_array(array: NDArray[Any]) -> Image.Image:
    """Wrap grey, RGB or RGBA pixels."""
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"expected uint8 pixels as height x width x 3, not {array.dtype} of shape {array.shape}")
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def upright_rgb(image: Image.Image) -> Image.Image:
    """Decode an image, apply its EXIF orientation, and give it three channels."""
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_ordinary(image: Image.Image) -> bool:
    if image.mode[0] in "IF":
        return False
    tiles = getattr(image, "tile", None) or ()
    if image.format == "PNG":
        return not any(";16" in str(tile[3]) for tile in tiles)
    if image.format == "PPM" and image.mode != "1":
        return not any(isinstance(tile[3], tuple) and tile[3][-1] > 255 for tile in tiles)
    if image.format == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        # An extra sample is alpha only if it says so. Otherwise it is a band, such as near infrared.
        alpha = sum(kind != 0 for kind in tags.get(ExifTags.Base.ExtraSamples, ()))
        colours = {"CMYK": 4, "RGB": 3, "RGBA": 3, "RGBX": 3, "YCbCr": 3, "LAB": 3}.get(image.mode, 1)
        return tiff_layout(tags) == Layout(colours + alpha, "uint8")
    if image.format == "JPEG2000" and (path := getattr(image, "filename", None)):
        header = read_header(path)
        return header is None or header.layout.dtype == "uint8"
    return True
