"""Cutting a raster into cells, which are the map's pixels, and giving each the tile that labels it."""

from __future__ import annotations

from typing import NamedTuple


class Axis(NamedTuple):
    """One direction of the grid, in the raster's pixels. Cells are `step` long, and tiles overlap by `tile - step`."""

    length: int
    tile: int
    step: int

    @property
    def cells(self) -> int:
        """How many cells cover the raster. The last may be cut short."""
        return -(-self.length // self.step)

    def cell(self, index: int) -> slice:
        """Return the pixels that a cell stands for."""
        return slice(index * self.step, min((index + 1) * self.step, self.length))

    def tile_of(self, index: int) -> slice:
        """Return the pixels that the model sees: centred on the cell, or moved inwards at an edge. Never padded."""
        start = max(min(index * self.step - (self.tile - self.step) // 2, self.length - self.tile), 0)
        return slice(start, min(start + self.tile, self.length))

    def span(self, indices: range) -> slice:
        """Return the pixels of a run of tiles."""
        return slice(self.tile_of(indices[0]).start, self.tile_of(indices[-1]).stop)

    def runs(self, pixels: int) -> list[range]:
        """Split the cells into runs whose tiles span at most this many pixels, or else into single cells."""
        count = max((pixels - self.tile) // self.step + 1, 1)
        return [range(start, min(start + count, self.cells)) for start in range(0, self.cells, count)]


def within(part: slice, whole: slice) -> slice:
    """Count `part` from the start of `whole`."""
    return slice(part.start - whole.start, part.stop - whole.start)
