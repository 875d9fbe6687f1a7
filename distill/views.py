"""Augmented views of training images, each fixed by a seed so that the teacher's answer to it can be cached."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter

from ..runtime.preprocess import Pixels
from .scenes import Indices, Scenes
from .settings import Augment

_MOST_STRETCH = math.log(4 / 3)


def turn(images: Pixels, way: int) -> Pixels:
    """Return ... x H x W x C pixels in one of their eight orientations. Ways 0-3 only flip, and 0 changes nothing."""
    flipped = images[..., :: -1 if way & 2 else 1, :: -1 if way & 1 else 1, :]
    return flipped.swapaxes(-3, -2) if way & 4 else flipped


def render_views(scenes: Scenes, indices: Indices, view: int, augment: Augment, sizes: Sequence[int]) -> list[Pixels]:
    """Return view number `view` of these images: an N x size x size x 3 batch for each size, of the same ground."""
    batches = [scenes.read(indices, size) for size in sizes]
    for row, digest in enumerate(scenes.digests[indices].tolist()):
        # Successive views go through every orientation before one comes again.
        ways = 8 if augment.turns else 4
        way = np.random.default_rng([digest, view // ways, ways]).permutation(ways)[view % ways]
        for batch in batches:
            batch[row] = turn(_vary(batch[row], augment, np.random.default_rng([digest, view])), way)
    return batches


def _vary(pixels: Pixels, augment: Augment, rng: np.random.Generator) -> Pixels:
    side = len(pixels)
    if augment.shift:
        # By whole pixels, with a mirror at the edge: resampling would soften the textures that the network will meet.
        top, left = np.rint(rng.uniform(-augment.shift, augment.shift, 2) * side).astype(int)
        mirrored = np.pad(np.arange(side), side, "symmetric")
        pixels = pixels.take(mirrored[side + top :][:side], 0).take(mirrored[side + left :][:side], 1)
    if augment.crop_area < 1:
        box = _crop_box(side, augment.crop_area, rng)
        pixels = np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.LANCZOS, box))
    if augment.blur_radius:
        blur = ImageFilter.GaussianBlur(rng.uniform(0, augment.blur_radius))
        pixels = np.asarray(Image.fromarray(pixels).filter(blur))
    return pixels


def _crop_box(side: int, least_area: float, rng: np.random.Generator) -> tuple[float, float, float, float]:
    area = rng.uniform(least_area, 1)
    room = min(_MOST_STRETCH, abs(math.log(area)))
    stretch = math.exp(rng.uniform(-room, room))
    width, height = (side * min(math.sqrt(share), 1) for share in (area * stretch, area / stretch))
    left, top = rng.random() * (side - width), rng.random() * (side - height)
    return left, top, min(left + width, side), min(top + height, side)
