"""Labelling every cell of a raster in one pass, in level memory."""

from __future__ import annotations

import math
from collections import deque
from contextlib import closing
from itertools import chain, product
from typing import Any, Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ..classifier import Classifier
from ..errors import CckdError, ImageError
from ..lazy import require
from ..parallel import chunks, thread_map
from .grid import Axis, within
from .source import Source, Window

MAX_CELLS = 25_000_000
MAX_TILE_BYTES = 64 << 20

_WINDOW_BYTES = 16 << 20
# Tiles that wait for the model may take this much memory.
_QUEUE_BYTES = 128 << 20
# `Classifier.stream` holds no more images than this for each of its threads, nor than 64 at its start.
_HELD_BY_THREAD = 32


class ClassMap:
    """A raster's grid of cells, with each one's class, confidence and count of valid pixels."""

    def __init__(self, source: Source, classes: list[str], tile: int, step: int) -> None:
        height, width = source.dataset.shape
        self.source, self.classes = source, classes
        self.rows, self.columns = Axis(height, tile, step), Axis(width, tile, step)
        self.tile_bytes = min(tile, height) * min(tile, width) * source.pixel_bytes
        shape = (self.rows.cells, self.columns.cells)
        if math.prod(shape) > MAX_CELLS:
            raise CckdError(
                f"{source.path} would take {math.prod(shape):,} tiles, over the limit of {MAX_CELLS:,}. "
                "Use a larger --tile or less --overlap."
            )
        if self.tile_bytes > MAX_TILE_BYTES:
            raise CckdError(f"A {tile} px tile of {source.path} is over the limit of {MAX_TILE_BYTES >> 20} MiB.")
        dtype = np.min_scalar_type(len(classes))
        #: The label of a cell that has no class.
        self.nodata = int(np.iinfo(dtype).max)
        self.labels = np.full(shape, self.nodata, dtype)
        self.confidence = np.full(shape, np.nan, np.float32)
        self.pixels = np.zeros(shape, np.uint32)

    def fill(self, classifier: Classifier, min_valid: float, observe: Callable[[Window], None]) -> None:
        """Label each cell that has data, and whose tile is at least `min_valid` data. `observe` sees each window."""
        indices = {name: index for index, name in enumerate(self.classes)}
        places: deque[tuple[int, int]] = deque()

        def read(cells: tuple[range, range]) -> tuple[tuple[range, range], Window]:
            return cells, self.source.read(self.rows.span(cells[0]), self.columns.span(cells[1]))

        def tiles() -> Iterator[NDArray[Any]]:
            for cells, window in windows:
                observe(window)
                for place in product(*cells):
                    tile = self._cut(window, place, min_valid)
                    if tile is not None:
                        places.append(place)
                        yield tile
                    bar.update()

        room = _QUEUE_BYTES // self.tile_bytes
        roomy = room >= _HELD_BY_THREAD * max(classifier.threads, 2)
        groups = [tiles()] if roomy else chunks(tiles(), room)
        # One thread reads ahead, so that the model never waits for a window. It must end before the file is closed.
        windows = thread_map(read, self._windows(), workers=1)
        bar = require("tqdm", "geo").tqdm(
            desc="Mapping", total=self.labels.size, leave=False, unit="tile", disable=None
        )
        with bar, closing(windows):
            for result in chain.from_iterable(map(classifier.stream, groups)):
                if isinstance(result, ImageError):
                    raise CckdError(f"Cannot label a tile of {self.source.path}: {result}") from result
                place = places.popleft()
                self.labels[place], self.confidence[place] = indices[result.label], result.score

    def _windows(self) -> Iterator[tuple[range, range]]:
        """Yield the cells of each window. One as high as the file's blocks keeps them from being decoded again."""
        pixels = _WINDOW_BYTES // self.source.pixel_bytes
        height = max(min(self.source.dataset.block_shapes[0][0], math.isqrt(pixels)), self.rows.tile)
        return product(self.rows.runs(height), self.columns.runs(pixels // height))

    def _cut(self, window: Window, place: tuple[int, int], min_valid: float) -> NDArray[Any] | None:
        """Count a cell's valid pixels, and return its tile if that is worth labelling."""
        row, column = place
        cell = within(self.rows.cell(row), window.rows), within(self.columns.cell(column), window.columns)
        tile = within(self.rows.tile_of(row), window.rows), within(self.columns.tile_of(column), window.columns)
        if window.valid is None:
            self.pixels[place] = math.prod(window.values[cell].shape[:2])
        else:
            self.pixels[place] = np.count_nonzero(window.valid[cell])
            if not self.pixels[place] or np.count_nonzero(window.valid[tile]) / window.valid[tile].size < min_valid:
                return None
        # A view would keep its whole window in memory while it waits.
        return window.values[tile].copy()
