import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.export.rounding import Grid


@given(st.integers(0, 1000), st.sampled_from([1, 4]), st.sampled_from([1, 3, 7]), st.sampled_from([63.5, 64, 127]))
def test_weights_land_on_the_grid_and_each_kernel_keeps_its_sum(seed, inputs, side, levels):
    weight = np.random.default_rng(seed).normal(size=(5, inputs, side, side)).astype(np.float32)
    rounded = Grid(levels, levels).round(weight)
    step = np.abs(weight).max((1, 2, 3), keepdims=True) / levels
    steps, errors = rounded / step, (rounded - weight) / step
    assert rounded.dtype == np.float32
    assert np.abs(steps).max((1, 2, 3)) == pytest.approx(levels)
    assert (np.isclose(steps, steps.round(), atol=1e-3) | np.isclose(abs(steps), levels)).all()
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum((2, 3))).max() < 0.501


def test_a_dead_channel_stays_zero():
    assert not Grid().round(np.zeros((2, 3, 3, 3), np.float32)).any()
