import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cckd.distill.map_cache import move
from cckd.distill.settings import Augment
from cckd.distill.views import draw_views, turn

DIGESTS = np.array([2**63 - 1, 12])
NOISE = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)


@pytest.mark.parametrize(("turns", "count"), [(True, 8), (False, 4)])
def test_successive_views_take_every_orientation(turns, count):
    views = [draw_views(DIGESTS, 5 + number, Augment(turns=turns)).render(NOISE, 16)[0] for number in range(count)]
    assert {view.tobytes() for view in views} == {turn(NOISE[0], way).tobytes() for way in range(count)}


def test_a_shifted_view_keeps_its_pixels_unblended():
    views = [draw_views(DIGESTS, number, Augment(shift=0.25)).render(NOISE, 16)[0] for number in range(9)]
    assert len({view.tobytes() for view in views}) > 4
    assert all(set(map(bytes, view.reshape(-1, 3))) <= set(map(bytes, NOISE[0].reshape(-1, 3))) for view in views)


def test_windows_are_unscaled_parts_that_reach_every_edge():
    image = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)
    views = [draw_views(DIGESTS[:1], number, Augment(window=0.75)).render(image, 12) for number in range(200)]
    assert {len(np.unique(view)) for view in views} == {144}
    assert len(np.unique(views)) == 256


def test_a_blur_softens_every_band():
    bands = np.dstack([NOISE[0], NOISE[1]])[None]
    views = draw_views(DIGESTS[:1], 0, Augment())._replace(blur_radii=np.array([1.5]))
    assert (views.render(bands, 16).std((0, 1, 2)) < bands.std((0, 1, 2)) / 2).all()


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0.1, 1), st.sampled_from([1, 2, 3, 5]), st.integers(16, 64))
def test_a_map_moves_to_where_the_pixels_do(number, shift, crop_area, channels, side):
    y, x = np.mgrid[:64, :64]
    images = np.stack([np.dstack([3 * x + y, x + 3 * y] * 3)[..., :channels]] * 2).astype(np.uint8)
    views = draw_views(DIGESTS, number, Augment(window=side / 64, shift=shift, crop_area=crop_area, turns=True))
    moved = move(torch.from_numpy(images).permute(0, 3, 1, 2).float(), torch.from_numpy(views.placements()), 64)
    # A shift is rounded by up to half a pixel, on a slope of four levels a pixel.
    assert np.abs(moved.permute(0, 2, 3, 1).numpy() - views.render(images, 64)).max() < 4.5
