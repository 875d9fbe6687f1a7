"""A colour for each class."""

from __future__ import annotations

import colorsys
from itertools import product

import numpy as np

_FIRST = [
    *((140, 198, 80), (240, 200, 70), (200, 60, 60), (50, 120, 200), (25, 105, 60)),
    *((235, 140, 175), (115, 75, 160), (245, 135, 40), (95, 205, 215), (130, 85, 50)),
]


def class_colours(count: int) -> list[tuple[int, int, int]]:
    """Return RGB colours. After ten chosen ones, each is the farthest from those before it, and from white."""
    shades = product(np.linspace(0, 1, 36, endpoint=False), np.linspace(0.2, 0.85, 8), (0.15, 0.45, 0.75))
    choices = np.array([colorsys.hls_to_rgb(*shade) for shade in shades]) * 255
    distances = np.linalg.norm(choices - 255, axis=1)
    colours = []
    for index in range(count):
        red, green, blue = map(int, _FIRST[index] if index < len(_FIRST) else choices[distances.argmax()])
        colours.append((red, green, blue))
        distances = np.minimum(distances, np.linalg.norm(choices - colours[-1], axis=1))
    return colours
