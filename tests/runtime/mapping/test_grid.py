import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cckd.runtime.mapping.grid import Axis

axes = st.integers(1, 60).flatmap(
    lambda tile: st.builds(Axis, st.integers(1, 300), st.just(tile), st.integers(1, tile))
)


def test_the_last_tile_moves_inwards_and_the_last_cell_is_cut():
    axis = Axis(length=25, tile=10, step=6)
    assert [axis.cell(index) for index in range(axis.cells)][-2:] == [slice(18, 24), slice(24, 25)]
    assert [axis.tile_of(index).start for index in range(axis.cells)] == [0, 4, 10, 15, 15]


@settings(max_examples=300)
@given(axes)
def test_cells_cover_each_pixel_once_and_lie_in_the_middle_of_whole_tiles(axis):
    pixels = np.arange(axis.length)
    assert np.concatenate([pixels[axis.cell(index)] for index in range(axis.cells)]).tolist() == pixels.tolist()
    for index in range(axis.cells):
        cell, tile = axis.cell(index), axis.tile_of(index)
        assert 0 <= tile.start <= cell.start < cell.stop <= tile.stop <= axis.length
        assert tile.stop - tile.start == min(axis.tile, axis.length)
        if tile.start > 0 and tile.stop < axis.length:
            assert abs((cell.start - tile.start) - (tile.stop - cell.stop)) <= 1


@given(axes, st.integers(0, 200))
def test_runs_hold_each_cell_once_and_keep_to_their_size(axis, pixels):
    runs = axis.runs(pixels)
    assert [index for run in runs for index in run] == list(range(axis.cells))
    assert all(axis.span(run).stop - axis.span(run).start <= max(pixels, axis.tile) for run in runs)
