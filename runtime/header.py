"""What a TIFF, PNG or JPEG 2000 file says that it holds. Pillow hides depth and bands that it cannot show."""

from __future__ import annotations

import re
import struct
from typing import IO, Any, Mapping, NamedTuple

from PIL import ExifTags, TiffImagePlugin

from .bands import Layout
from .files import StrPath

MAX_PIXELS = 80_000_000
MAX_VALUES = 4 * MAX_PIXELS

_TAG = ExifTags.Base
_PNG_BANDS = {2: 3, 3: 3, 4: 2, 6: 4}
_CODESTREAM = b"\xff\x4f\xff\x51"
_CODESTREAM_WITHIN = 1 << 20
# tifffile saves a three-dimensional array as grey pages, and notes its shape.
_STACK = re.compile(r'\{"shape": \[(\d+), (\d+), (\d+)\]')


class Header(NamedTuple):
    """A file's format, as Pillow names it, and its content."""

    format: str
    width: int
    height: int
    layout: Layout


def read_header(path: StrPath) -> Header | None:
    """Return None for a file of another format, or with a damaged header."""
    with open(path, "rb") as file:
        start = file.read(32)
        try:
            if start[:4] in TiffImagePlugin.PREFIXES:
                return _tiff(file, start)
            if start.startswith(b"\x89PNG"):
                width, height, bits, colour = struct.unpack_from(">IIBB", start, 16)
                return Header("PNG", width, height, Layout(_PNG_BANDS.get(colour, 1), _dtype(bits)))
            if start[4:8] == b"jP  " or start.startswith(_CODESTREAM):
                size = (start + file.read(_CODESTREAM_WITHIN)).partition(_CODESTREAM)[2]
                width, height, bands, depth = struct.unpack_from(">4xII24xHB", size)
                return Header("JPEG2000", width, height, Layout(bands, _dtype(depth % 128 + 1, signed=depth >= 128)))
        except (struct.error, LookupError, TypeError):
            pass
    return None


def tiff_layout(tags: Mapping[int, Any]) -> Layout:
    """Describe a TIFF from the tags of its first page."""
    bits, kind = max(tags.get(_TAG.BitsPerSample, (1,))), tags.get(_TAG.SampleFormat, (1,))[0]
    bands = tags.get(_TAG.SamplesPerPixel, 1)
    if bands == 1 and (stack := _STACK.match(str(tags.get(_TAG.ImageDescription)))):
        bands = min(int(stack[1]), int(stack[3]))
    return Layout(bands, "float" if kind == 3 else "complex" if kind > 4 else _dtype(bits, signed=kind == 2))


def check_size(width: int, height: int, bands: int = 1) -> None:
    """Raise ValueError for an image that is too large to hold in memory."""
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width} x {height} pixels is over the limit of {MAX_PIXELS:,}")
    if width * height * bands > MAX_VALUES:
        raise ValueError(f"{width} x {height} pixels in {bands} bands is over the limit of {MAX_VALUES:,} values")


def _tiff(file: IO[bytes], start: bytes) -> Header:
    # Pillow knows a BigTIFF only by its little-endian signature.
    signature = b"II+\0" + start[4:16] if b"+" in start[2:4] else start[:8]
    tags = TiffImagePlugin.ImageFileDirectory_v2(signature, prefix=start[:2])
    file.seek(tags.next)
    tags.load(file)
    return Header("TIFF", tags[_TAG.ImageWidth], tags[_TAG.ImageLength], tiff_layout(tags))


def _dtype(bits: int, signed: bool = False) -> str:
    return f"{'' if signed else 'u'}int{max(8, 1 << (bits - 1).bit_length())}"
