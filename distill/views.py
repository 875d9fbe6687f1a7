"""Augmented views of training images. A view is a few numbers, which apply to pixels and to a teacher's maps alike."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from ..runtime.preprocess import Pixels
from .settings import Augment

#: The eight orientations, in an order that sets each far from the one before.
WAYS = (0, 7, 5, 2, 3, 4, 1, 6)
_MOST_STRETCH = math.log(4 / 3)


def turn(images: Pixels, way: int) -> Pixels:
    """Return ... x H x W x C pixels in one of their eight orientations. Ways 0-3 only flip, and 0 changes nothing."""
    flipped = images[..., :: -1 if way & 2 else 1, :: -1 if way & 1 else 1, :]
    return flipped.swapaxes(-3, -2) if way & 4 else flipped


class Views(NamedTuple):
    """How each of N images is shifted, cut to a centred window, cropped, blurred and turned, in that order.

    Pairs are x, y. `shifts` and `window` are in sides of the image, and the crop is in sides of the window.
    """

    window: float
    shifts: NDArray[np.float64]
    corners: NDArray[np.float64]
    extents: NDArray[np.float64]
    blur_radii: NDArray[np.float64]
    ways: NDArray[np.int64]

    def render(self, images: Pixels, side: int) -> Pixels:
        """Return the views of N x size x size x channels images, at this side. Any size shows the same ground."""
        return np.stack([turn(self._vary(pixels, row, side), self.ways[row]) for row, pixels in enumerate(images)])

    def placements(self) -> NDArray[np.float32]:
        """Return N x 2 x 3 affine maps from a view's coordinates to its image's, both from -1 to 1."""
        signs = np.where(self.ways[:, None] & [1, 2], -1, 1)
        axes = np.where((self.ways & 4)[:, None, None], np.eye(2)[::-1], np.eye(2))
        centres = 2 * self.shifts + self.window * (2 * self.corners + self.extents - 1)
        return np.dstack([(signs * self.window * self.extents)[..., None] * axes, centres]).astype(np.float32)

    def _vary(self, pixels: Pixels, row: int, side: int) -> Pixels:
        size, window = len(pixels), round(len(pixels) * self.window)
        if self.shifts[row].any() or window < size:
            # By whole pixels, with a mirror at the edge: resampling would soften the textures that the network meets.
            left, top = np.rint(self.shifts[row] * size + (size - window) / 2).astype(int)
            mirrored = np.r_[size - 1 : -1 : -1, :size, size - 1 : -1 : -1]
            pixels = pixels.take(mirrored[size + top :][:window], 0).take(mirrored[size + left :][:window], 1)
        if self.extents[row].min() < 1 or self.blur_radii[row] or window != side:
            box = window * np.r_[self.corners[row], np.minimum(self.corners[row] + self.extents[row], 1)]
            blur = ImageFilter.GaussianBlur(float(self.blur_radii[row]))
            bands = map(Image.fromarray, np.moveaxis(pixels, 2, 0))
            cropped = (band.resize((side, side), Image.Resampling.LANCZOS, tuple(box)) for band in bands)
            pixels = np.dstack([np.asarray(band.filter(blur)) for band in cropped])
        return pixels


def draw_views(digests: NDArray[np.int64], number: int, augment: Augment) -> Views:
    """Draw the views of a batch of images. As `number` counts up, each takes every orientation before any again."""
    count, rng = len(digests), np.random.default_rng([number, *digests.tolist()])
    ways = np.array([way for way in WAYS if augment.turns or way < 4])
    areas = rng.uniform(augment.crop_area, 1, (count, 1))
    stretches = rng.uniform(-1, 1, (count, 1)) * np.minimum(_MOST_STRETCH, -np.log(areas))
    extents = np.minimum(np.sqrt(areas * np.exp(stretches * [1, -1])), 1)
    return Views(
        window=augment.window,
        # Any less, and no window would reach the edge.
        shifts=rng.uniform(-1, 1, (count, 2)) * max(augment.shift, (1 - augment.window) / 2),
        corners=rng.random((count, 2)) * (1 - extents),
        extents=extents,
        blur_radii=rng.random(count) * augment.blur_radius,
        ways=ways[(digests % len(ways) + number % len(ways)) % len(ways)],
    )
