import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cckd.runtime import CckdError, ImageError
from cckd.runtime.bands import band_numbers
from cckd.runtime.preprocess import Preprocess, load_image
from tests.fixtures import colour_pixels
from tests.rasters import band_values, settings_for, write_raster


def test_bands_come_in_the_order_named_and_are_scaled_not_clipped_at_255():
    values = np.broadcast_to(np.array([400, 1000, 2020, 11200, 60000], np.uint16), (40, 50, 5))
    pixels = load_image(values, settings_for(values, (4, 3, 1, 5), low=1000, high=11200 + 10200))
    assert pixels.shape == (32, 32, 4)
    assert (pixels == (128, 13, 0, 255)).all()


@pytest.mark.parametrize("size", [16, 40, 100, 150])
def test_bands_are_resized_exactly_as_colours_are(size):
    pixels = colour_pixels(0, 0, 100)
    deep = pixels.astype(np.uint16) * 40
    assert np.array_equal(
        load_image(deep, settings_for(deep, (1, 2, 3), size)), load_image(pixels, Preprocess.rgb(size))
    )


def test_an_8_bit_array_of_the_input_size_still_has_its_bands_picked():
    pixels = colour_pixels(0, 0)
    for source in (pixels, Image.fromarray(pixels)):
        assert np.array_equal(load_image(source, settings_for(pixels, (3, 2, 1), high=255)), pixels[..., ::-1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gap", [np.nan, np.inf, -np.inf, float(np.finfo(np.float32).max)])
def test_missing_values_become_black_and_spare_their_neighbours(gap):
    values = np.full((32, 32, 1), 0.2, np.float32)
    values[:16] = gap
    pixels = load_image(values, settings_for(values, (1,), high=1, nodata=(float(np.finfo(np.float32).max),)))
    assert (pixels[:16] == 0).all()
    assert (pixels[16:] == 51).all()


@pytest.mark.parametrize(
    ("count", "dtype", "found"),
    [(4, np.uint16, "4 bands of 16-bit"), (5, np.uint8, "5 bands of 8-bit"), (5, np.float32, "5 bands of float")],
)
def test_another_depth_or_band_count_is_refused(tmp_path, count, dtype, found):
    settings = settings_for(band_values(0, 0), (1, 2, 3))
    path = write_raster(tmp_path / "a.tif", band_values(0, 0, count, dtype))
    with pytest.raises(ImageError, match=f"a.tif: it has {found} values, .* 5 bands of 16-bit"):
        load_image(path, settings)


@pytest.mark.parametrize("fault", [{"numbers": [0]}, {"numbers": [6]}, {"high": [0]}, {"low": [0, 0]}])
def test_stored_bands_that_make_no_sense_are_refused(fault):
    stored = msgspec.to_builtins(settings := settings_for(band_values(0, 0), (2,)))
    assert msgspec.convert(stored, Preprocess) == settings
    with pytest.raises(msgspec.ValidationError, match="band"):
        msgspec.convert(stored | {"bands": stored["bands"] | fault}, Preprocess)


@given(st.lists(st.tuples(st.integers(1, 250), st.integers(0, 5)), min_size=1), st.sampled_from([",", ", "]))
def test_any_list_of_bands_and_spans_is_parsed(spans, comma):
    text = comma.join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    assert band_numbers(text) == [first + step for first, more in spans for step in range(more + 1)]
    for fault in (",", ",0", ",3-2", ".5", "-"):
        with pytest.raises(CckdError, match="Cannot use the bands"):
            band_numbers(text + fault)
