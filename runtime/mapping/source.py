"""Reading windows of a raster as a model's images, with the pixels that hold data."""

from __future__ import annotations

import logging
import os
import re
import warnings
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np
from numpy.typing import NDArray

from ..bands import Bands, Layout, missing
from ..errors import CckdError
from ..files import StrPath
from ..lazy import require
from ..preprocess import BandRule
from .offline import offline

log = logging.getLogger(__name__)

# GDAL's own default is 5% of the machine's memory.
_CACHE_BYTES = 128 << 20
# How far from its middle a band is sampled, in pixels.
_REACH = 512
_REMOTE = re.compile(r"(?<!vrt)://|/vsi(curl|s3|gs|az|adls|oss|swift)")


class Window(NamedTuple):
    """A part of the raster: its place, its H x W x bands values, and where they are data. None means everywhere."""

    rows: slice
    columns: slice
    values: NDArray[Any]
    valid: NDArray[np.bool_] | None


class Source:
    """An open raster that suits a model. `numbers` picks its bands, counted from 1."""

    def __init__(self, dataset: Any, path: StrPath, rule: BandRule, numbers: Sequence[int] | None) -> None:
        self.dataset, self.path = dataset, path
        kinds = {number: kind.name for number, kind in enumerate(dataset.colorinterp, 1)}
        self._numbers = self._choose_bands(kinds, rule, numbers)
        self._palette = None
        self.dtype = np.dtype(dataset.dtypes[self._numbers[0] - 1])
        #: The positions in a window of the bands that the model looks at.
        self.used = [each - 1 for each in rule.numbers] if isinstance(rule, Bands) else [*range(len(self._numbers))]
        self.pixel_bytes = max(len(self._numbers) * self.dtype.itemsize, 3)

        found = Layout.of(np.empty((0, 0, len(self._numbers)), self.dtype))
        if found not in ([rule.layout] if isinstance(rule, Bands) else [Layout(1, "uint8"), Layout(3, "uint8")]):
            raise CckdError(self._mismatch(found, rule))
        if rule == "RGB" and [kinds[each] for each in self._numbers] == ["palette"]:
            table = dataset.colormap(self._numbers[0])
            self._palette = np.array([table.get(index, (0, 0, 0))[:3] for index in range(256)], np.uint8)

        seen = [self._numbers[position] for position in self.used]
        alphas = [number for number, kind in kinds.items() if kind == "alpha" and number not in seen]
        self._alphas = [number for number in alphas if not self._is_measured(number)]
        flags = [[flag.name for flag in dataset.mask_flag_enums[number - 1]] for number in seen]
        # A band with a mask of its own has no flags.
        self._masked = seen[:1] if flags[0] == ["per_dataset"] else [] if any(flags) else seen
        self._nodata = [() if (value := dataset.nodatavals[number - 1]) is None else (value,) for number in seen]

    @property
    def crs(self) -> Any:
        """The raster's CRS, or None if its pixels have no place in one."""
        return None if self.dataset.transform.is_identity else self.dataset.crs or None

    @property
    def on_earth(self) -> bool:
        """Whether pixels can be turned into longitude and latitude."""
        return self.crs is not None and (self.crs.is_projected or self.crs.is_geographic)

    def coordinates(self, columns: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return x and y in the CRS, for places that are counted in pixels from the raster's first corner."""
        a, b, c, d, e, f = tuple(self.dataset.transform)[:6]
        return a * columns + b * rows + c, d * columns + e * rows + f

    def read(self, rows: slice, columns: slice) -> Window:
        """Read one window."""
        place = ((rows.start, rows.stop), (columns.start, columns.stop))
        values = np.empty((rows.stop - rows.start, columns.stop - columns.start, len(self._numbers)), self.dtype)
        try:
            self.dataset.read(self._numbers, out=values.transpose(2, 0, 1), window=place)
            masks = [self.dataset.read(number, window=place) != 0 for number in self._alphas]
            if self._masked:
                masks.append(self.dataset.read_masks(self._masked, window=place).any(axis=0))
        except OSError as error:
            raise _unreadable(self.path, f"{self.path} is damaged near row {rows.start}", error) from error
        if (gaps := self._gaps(values)) is not None:
            masks.append(~gaps)
        valid = np.logical_and.reduce(masks) if masks else None
        return Window(rows, columns, values if self._palette is None else self._palette[values[..., 0]], valid)

    def _is_measured(self, number: int) -> bool:
        """GDAL marks the fourth of four 8-bit bands as alpha even if it is near infrared. A mask is 0 or 255."""
        if (number, self.dataset.count, self.dataset.dtypes[number - 1]) != (4, 4, "uint8"):
            return False
        middle = tuple((max(side // 2 - _REACH, 0), min(side // 2 + _REACH, side)) for side in self.dataset.shape)
        try:
            sample = self.dataset.read(number, window=middle)
        except OSError:  # `read` names the damage.
            return False
        return bool(np.count_nonzero(sample % 255) > np.count_nonzero(sample == 255))

    def _gaps(self, values: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Mark the pixels that are nodata in every band that the model looks at. Return None if there are none."""
        if self.dtype.kind != "f" and not all(self._nodata):
            return None
        gaps = np.ones(values.shape[:2], bool)
        for position, nodata in zip(self.used, self._nodata):
            gaps &= missing(np.ascontiguousarray(values[..., position]), nodata)
            if not gaps.any():
                return None
        return gaps

    def _choose_bands(self, kinds: dict[int, str], rule: BandRule, numbers: Sequence[int] | None) -> list[int]:
        if not kinds:
            raise CckdError(f"{self.path} has no bands of its own. Extract a raster from it with gdal_translate.")
        if numbers and not set(numbers) <= set(kinds):
            raise CckdError(f"{self.path} has bands 1 to {len(kinds)}, so it cannot give {list(numbers)}.")
        whole = isinstance(rule, Bands) and rule.count == len(kinds)
        chosen = list(numbers or [number for number, kind in kinds.items() if whole or kind != "alpha"] or kinds)
        if numbers and isinstance(rule, Bands) and len(numbers) == len(rule.numbers) != rule.count:
            # They stand for the model's own bands. It looks at no other, so any band can fill the places between.
            named = dict(zip(rule.numbers, numbers))
            chosen = [named.get(number, numbers[0]) for number in range(1, rule.count + 1)]
        types = sorted({self.dataset.dtypes[number - 1] for number in chosen})
        if len(types) > 1 or "complex" in types[0]:
            raise CckdError(f"{self.path} has bands of {' and '.join(types)}. cckd needs real numbers of one type.")
        return chosen

    def _mismatch(self, found: Layout, rule: BandRule) -> str:
        wanted = rule.layout if isinstance(rule, Bands) else Layout(3, "uint8")
        takes = f"images with {wanted}" if isinstance(rule, Bands) else "8-bit grey or RGB images"
        if found.dtype != wanted.dtype:
            remedy = "Train on images like this raster, or convert it as the training images were."
        elif isinstance(rule, Bands):
            used = ",".join(map(str, rule.numbers))
            remedy = f"With --bands, name those of its bands that stand for bands {used} of the training images."
        else:
            remedy = "With --bands, name its red, green and blue bands."
        return f"{self.path} gives {found}, and the model takes {takes}. {remedy}"


@contextmanager
def open_source(path: StrPath, rule: BandRule, numbers: Sequence[int] | None = None) -> Iterator[Source]:
    """Open a file in any format that GDAL reads, with a bounded cache and no network."""
    rasterio = require("rasterio", "geo")
    if not os.path.exists(path):
        raise CckdError(f"{path} does not exist.")
    cache = {} if "GDAL_CACHEMAX" in os.environ else {"GDAL_CACHEMAX": _CACHE_BYTES}
    with rasterio.Env(**cache), offline(), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        try:
            dataset = rasterio.open(os.path.abspath(path))
        except OSError as error:
            raise _unreadable(path, f"Cannot read {path} as a raster", error) from error
        with dataset:
            source = Source(dataset, path, rule, numbers)
            if source.crs is None:
                log.warning("%s is not georeferenced, so its map is not. gdalwarp can apply GCPs or RPCs.", path)
            yield source


def _unreadable(path: StrPath, problem: str, error: OSError) -> CckdError:
    reason = str(error.__cause__ or error)
    if _REMOTE.search(reason):
        problem = f"{path} names data on the network, and cckd reads only local files. GDAL says"
    return CckdError(f"{problem}: {reason}")
