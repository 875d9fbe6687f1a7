"""Choosing the bands of a data set, and learning their scaling from its training images."""

import logging
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.bands import Bands, Layout, missing
from ..runtime.errors import CckdError, ImageError
from ..runtime.header import read_header
from ..runtime.machine import core_count
from ..runtime.parallel import thread_map
from ..runtime.preprocess import BandRule, Scene
from ..runtime.rgb import open_rgb

log = logging.getLogger(__name__)

# The share of a band's values that is clipped at each end, so that clouds and glints do not take all its levels.
_CLIPPED = 0.005
_VOTERS = 15
_MOST_IMAGES = 1024
_MOST_PIXELS = 1 << 18
# Files often hold these for a missing pixel without declaring it. Being below all real values, they scale to 0.
_USUAL_FILLS = (-9999.0, -32768.0, float(np.finfo(np.float32).min))


class Selection(NamedTuple):
    """Bands whose scaling is still to be learned, and what every image must hold."""

    numbers: tuple[int, ...]
    layout: Layout


def select_bands(paths: Sequence[str], numbers: Sequence[int]) -> Selection | None:
    """Check the user's band numbers, if any, against a few images. None stands for 8-bit grey or colour.

    The commonest layout counts, so that in a mixed set it is the odd files that are reported later.
    """
    layouts = {path: _layout(path, bool(numbers)) for path in _spread(paths, _VOTERS)}
    votes = Counter(each for each in layouts.values() if not isinstance(each, ImageError))
    if not votes or (layout := votes.most_common(1)[0][0]) is None:
        return None
    found = f"{next(path for path in layouts if layouts[path] == layout)} has {layout}"
    if not numbers and layout.bands not in (1, 3):
        raise CckdError(
            f"{found}. Name those to use, counted from 1, with any red, green and blue first. "
            f"Sentinel-2's colours are --bands 4,3,2, and --bands 1-{layout.bands} takes all."
        )
    if max(numbers, default=1) > layout.bands:
        raise CckdError(f"There is no band {max(numbers)}: {found}.")
    return Selection(tuple(numbers or range(1, layout.bands + 1)), layout)


def learn_scaling(selection: Selection, paths: Sequence[str]) -> Bands:
    """Find each band's range in these training images. 8-bit values stay as they are."""
    numbers, (count, dtype) = selection
    if dtype == "uint8":
        return Bands(numbers=numbers, count=count, dtype=dtype, low=(0.0,) * len(numbers), high=(255.0,) * len(numbers))
    paths = _spread(paths, _MOST_IMAGES)

    def sample(at: int) -> tuple[NDArray[Any], tuple[float, ...]]:
        values, nodata = Scene(paths[at]).raster()
        height, width, _ = values.shape
        # Steps of the golden ratio cover an image evenly, and no version of a random generator can change them.
        steps = np.arange(min(_MOST_PIXELS // len(paths), height * width))
        spots = steps if len(steps) == height * width else (steps * (5**0.5 - 1) / 2 % 1 * height * width).astype(int)
        return values[spots // width, spots % width][:, np.array(numbers) - 1], nodata

    samples = list(thread_map(sample, range(len(paths)), core_count()))
    nodata = tuple(sorted({value for _, declared in samples for value in declared}))
    columns = np.concatenate([values for values, _ in samples]).T
    ranges = []
    for number, column in zip(numbers, columns, strict=True):
        if not len(measured := column[~missing(column, nodata + _USUAL_FILLS)]):
            raise CckdError(f"Band {number} is NaN or nodata in the training images, such as {paths[0]}. Leave it out.")
        ranges.append(_range(measured))
        log.info("Band %d is scaled from %g to %g.", number, *ranges[-1])
    low, high = zip(*ranges, strict=True)
    return Bands(numbers=numbers, count=count, dtype=dtype, low=low, high=high, nodata=nodata)


def usual_side(paths: Sequence[str], bands: BandRule) -> int:
    """Return the median side of a few of these images, in pixels. An oblong counts as the square of its area."""
    images = (each.pixels() if bands == "RGB" else each.raster().values for each in map(Scene, _spread(paths, _VOTERS)))
    return statistics.median_low(math.isqrt(math.prod(each.shape[:2])) for each in images)


def _range(values: NDArray[Any]) -> tuple[float, float]:
    for clipped in (_CLIPPED, 0):
        low, high = map(float, np.quantile(values, [clipped, 1 - clipped], method="nearest"))
        if low < high:
            return low, high
    return low, low + max(abs(low), 1)


def _layout(path: str, named: bool) -> Layout | ImageError | None:
    scene = Scene(path)
    try:
        if named:
            return Layout.of(scene.raster().values)
        with scene.blamed():
            try:
                open_rgb(path).close()
            except ValueError:
                if header := read_header(path):
                    return header.layout
                raise
    except ImageError as error:
        return error
    return None


def _spread(paths: Sequence[str], most: int) -> list[str]:
    count = min(most, len(paths))
    return [paths[at * len(paths) // count] for at in range(count)]
