"""The bands that a model takes from 16-bit, float or multi-band images, and their scaling to 0-255."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple, Tuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .errors import CckdError

MAX_BANDS = 256


class Layout(NamedTuple):
    """How many bands an image has, and their type as NumPy names it. Floats of every width are "float"."""

    bands: int
    dtype: str

    @classmethod
    def of(cls, values: NDArray[Any]) -> Layout:
        """Describe an H x W x bands array."""
        return cls(values.shape[2], "float" if values.dtype.kind == "f" else values.dtype.name)

    def __str__(self) -> str:
        kind = {"uint8": "8-bit", "uint16": "16-bit"}.get(self.dtype, self.dtype)
        return f"{self.bands} band{'s' * (self.bands != 1)} of {kind} values"


class Bands(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which bands become the model's channels, and how. The result depends on an image's values alone."""

    #: Counted from 1, in the order of the channels.
    numbers: Tuple[int, ...]
    #: The band count and the type that every image must have.
    count: int
    dtype: str
    #: For each channel, the values that become 0 and 255. Those beyond are clipped.
    low: Tuple[float, ...]
    high: Tuple[float, ...]
    #: Values that mark a missing pixel. Like NaN and infinity, they become 0.
    nodata: Tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self.numbers) <= MAX_BANDS or not all(1 <= each <= self.count for each in self.numbers):
            raise ValueError(f"a model takes 1 to {MAX_BANDS} bands, each numbered from 1 to {self.count}")
        spans = [high - low for low, high in zip(self.low, self.high)]
        if not len(self.numbers) == len(self.low) == len(self.high) or not all(0 < each < math.inf for each in spans):
            raise ValueError("each band needs a low value and a higher high value")

    @property
    def layout(self) -> Layout:
        """What every image must hold."""
        return Layout(self.count, self.dtype)

    def scale(self, values: NDArray[Any]) -> list[NDArray[np.uint8]]:
        """Turn H x W x `count` values into an H x W plane for each channel."""
        check_layout(values, self.layout)
        planes = []
        for number, low, high in zip(self.numbers, self.low, self.high):
            band = values[..., number - 1]
            levels = band.astype(np.float64)
            levels[missing(band, self.nodata)] = low
            levels.clip(low, high, out=levels)
            levels -= low
            levels *= 255 / (high - low)
            planes.append(np.rint(levels, out=levels).astype(np.uint8))
        return planes


def band_numbers(text: str) -> list[int]:
    """Parse the value of --bands."""
    numbers: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", part.strip())
        if not span or not 1 <= (first := int(span[1])) <= (last := int(span[2] or first)):
            raise CckdError(f"Cannot use the bands '{text}'. Give numbers counted from 1, such as 4,3,2 or 2-8,11.")
        numbers += range(first, last + 1)
    return numbers


def check_layout(values: NDArray[Any], layout: Layout) -> None:
    """Raise ValueError for an image of another depth or band count, whose values would mean something else."""
    if Layout.of(values) != layout:
        raise ValueError(f"it has {Layout.of(values)}, and the model takes images with {layout}")


def missing(values: NDArray[Any], nodata: tuple[float, ...]) -> NDArray[np.bool_]:
    """Mark the values that are not measurements."""
    marks = ~np.isfinite(values)
    for value in nodata:
        marks |= values == value
    return marks
