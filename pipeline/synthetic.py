"""Generated aerial scenes, so that cckd can be tried with no data."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..runtime.files import atomic_path

_CANVAS, _SIZE = 192, 128
type Pen = ImageDraw.ImageDraw
type Rng = np.random.Generator


def _tint(rng: Rng, colour: tuple[int, int, int], spread: int = 25) -> tuple[int, ...]:
    return tuple(np.clip(np.add(colour, rng.integers(-spread, spread) + rng.integers(-8, 8, 3)), 0, 255).tolist())


def _trees(pen: Pen, rng: Rng, count: int = 320) -> None:
    for x, y, radius in rng.uniform((0, 0, 3), (_CANVAS, _CANVAS, 8), (count, 3)):
        pen.circle((x, y), radius, _tint(rng, (45, 85, 45)))


def _fields(pen: Pen, rng: Rng) -> None:
    for left in np.cumsum(rng.integers(18, 50, 11)) - 50:
        pen.rectangle((left, 0, _CANVAS + 500, _CANVAS), _tint(rng, (140, 140, 75), 45), (95, 95, 60))


def _houses(pen: Pen, rng: Rng) -> None:
    pitch = int(rng.integers(18, 28))
    for top in range(0, _CANVAS, pitch):
        pen.line((0, top, _CANVAS, top), (120, 120, 120), 3)
        for left in range(0, _CANVAS, pitch):
            width, height = rng.integers(7, pitch - 6, 2)
            pen.rectangle((left + 3, top + 4, left + 3 + width, top + 4 + height), _tint(rng, (165, 115, 100), 45))


def _parking(pen: Pen, rng: Rng) -> None:
    pen.rectangle((0, 0, _CANVAS, _CANVAS), _tint(rng, (105, 105, 110)))
    for top in range(0, _CANVAS, int(rng.integers(18, 26))):
        for left in (np.flatnonzero(rng.random(_CANVAS // 7) < 0.7) * 7).tolist():
            pen.rectangle((left, top, left + 4, top + 10), _tint(rng, (150, 145, 145), 100))


def _ribbon(pen: Pen, rng: Rng, colour: tuple[int, int, int], sway: float) -> None:
    along = np.linspace(0, _CANVAS, 40)
    across = rng.uniform(75, 115) + sway * np.sin(along / rng.uniform(18, 40) + rng.uniform(0, 6))
    pen.line(list(zip(along, across, strict=True)), _tint(rng, colour), int(rng.integers(10, 28)), "curve")


_CLASSES: dict[str, Callable[[Pen, Rng], None]] = {
    "farmland": _fields,
    "forest": _trees,
    "highway": lambda pen, rng: _ribbon(pen, rng, (115, 118, 122), 2),
    "parking": _parking,
    "residential": _houses,
    "river": lambda pen, rng: _ribbon(pen, rng, (70, 100, 120), 18),
}


def generate_scenes(folder: Path, per_class: int = 150) -> None:
    """Draw the same six classes of JPEG scenes into class folders every time."""
    margin = (_CANVAS - _SIZE) // 2
    for label, (name, draw) in enumerate(_CLASSES.items()):
        for index in range(per_class):
            rng = np.random.default_rng([label, index])
            image = Image.new("RGB", (_CANVAS, _CANVAS), _tint(rng, (105, 125, 80)))
            pen = ImageDraw.Draw(image)
            draw(pen, rng)
            _trees(pen, rng, int(rng.integers(0, 30)))
            turned = np.asarray(image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR))[
                margin:-margin, margin:-margin
            ]
            pixels = (turned * rng.uniform(0.8, 1.2) + rng.normal(0, 6, turned.shape)).clip(0, 255).astype(np.uint8)
            if not (path := folder / name / f"{index:03}.jpg").exists():
                with atomic_path(path) as scratch:
                    Image.fromarray(pixels).save(scratch, "JPEG", quality=90)
