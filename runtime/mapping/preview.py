"""One PNG: the raster, its map and a legend."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..files import atomic_path
from .areas import ClassArea
from .colours import class_colours
from .fonts import font_for
from .labelling import ClassMap
from .thumbnail import SIDE, Thumbnail

_MARGIN = 16
_LINE = 24
_FONT = 15
_LONGEST_NAME = 48
_WHITE = (255, 255, 255)


def write_preview(path: Path, result: ClassMap, thumbnail: Thumbnail, areas: Sequence[ClassArea]) -> None:
    """Save the pictures side by side, or one above the other if they are much wider than high."""
    colours = [*class_colours(len(result.classes)), _WHITE]
    scene = thumbnail.image()
    cells = np.ix_(thumbnail.rows // result.rows.step, thumbnail.columns // result.columns.step)
    painted = np.array(colours, np.uint8).take(result.labels[cells], axis=0, mode="clip")
    classes = Image.fromarray(painted).resize(scene.size, Image.Resampling.NEAREST)
    pictures = _joined([scene, classes], across=scene.width <= 2 * scene.height)

    entries = [_entry(each, colours[-1 if each.value is None else each.value]) for each in areas if each.cells]
    lines = SIDE // _LINE
    columns = [_joined(entries[start : start + lines], False, gap=0) for start in range(0, len(entries), lines)]
    page = _joined([pictures, *columns], across=True, margin=_MARGIN)
    with atomic_path(path) as scratch:
        page.save(scratch, "PNG", compress_level=3)


def _entry(area: ClassArea, colour: tuple[int, int, int]) -> Image.Image:
    name = " ".join(area.label.split())
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]}...{name[-_LONGEST_NAME // 2 :]}"
    name = name if area.value is None else f"{area.value}  {name}"
    font, share_end = font_for(name, _FONT), 80
    image = Image.new("RGB", (share_end + _MARGIN + int(font.getlength(name)) + 2, _LINE), _WHITE)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 19, 19), colour, "gray")
    draw.text((share_end, _FONT), f"{area.percent:.1f}%", "dimgray", font_for("%", _FONT), "rs")
    draw.text((share_end + _MARGIN, _FONT), name, "black", font, "ls")
    return image


def _joined(images: Sequence[Image.Image], across: bool, gap: int = _MARGIN, margin: int = 0) -> Image.Image:
    """Put images in a row or a column."""
    lengths, breadths = zip(*(each.size if across else each.size[::-1] for each in images))
    length, breadth = sum(lengths) + gap * (len(images) - 1) + 2 * margin, max(breadths) + 2 * margin
    page = Image.new("RGB", (length, breadth) if across else (breadth, length), _WHITE)
    start = margin
    for image, each in zip(images, lengths):
        page.paste(image, (start, margin) if across else (margin, start))
        start += each + gap
    return page
