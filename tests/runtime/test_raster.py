import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from cckd.runtime import ImageError, UnavailableError, header
from cckd.runtime.preprocess import Preprocess, Scene, load_image
from tests.fixtures import colour_pixels
from tests.rasters import band_values, settings_for, write_raster

RGB = Preprocess.rgb(32)
LOSSLESS_JP2 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}


@pytest.mark.parametrize(
    ("count", "dtype", "options"),
    [
        (13, "uint16", {}),
        (13, "uint16", {"interleave": "band", "compress": "lzw", "predictor": 2}),
        (4, "uint16", {"driver": "COG", "compress": "zstd", "blocksize": 128}),
        (3, "uint16", {"photometric": "rgb", "endianness": "big"}),
        (3, "uint16", {"bigtiff": "yes", "nbits": 14}),
        (2, "uint16", {"bigtiff": "yes", "endianness": "big"}),
        (1, "uint16", {"compress": "packbits"}),
        (2, "int16", {"compress": "lerc"}),
        (6, "float32", {"compress": "deflate", "predictor": 3, "tiled": True}),
        (1, "float64", {}),
        (5, "uint8", {}),
        (1, "uint16", {"driver": "PNG", "nodata": 0}),
        (3, "uint16", {"driver": "PNG"}),
        (3, "uint16", LOSSLESS_JP2),
        (6, "uint16", LOSSLESS_JP2),
    ],
)
def test_a_file_gives_the_input_of_its_array_and_an_8_bit_model_refuses_it(tmp_path, count, dtype, options):
    values = band_values(0, 0, count, dtype, size=150)[:70]
    path = write_raster(tmp_path / ("a.jp2" if options is LOSSLESS_JP2 else "a.img"), values, **options)
    assert np.array_equal(Scene(path).raster().values, values)
    settings = settings_for(values, (count, 1))
    assert np.array_equal(load_image(path, settings), load_image(values, settings))
    with pytest.raises(ImageError, match=f"it has {count} bands? of .* the model takes 8-bit"):
        load_image(path, RGB)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("axis", [0, 2])
def test_an_array_that_was_saved_as_pages_is_read_as_bands(tmp_path, axis, dtype):
    values = band_values(0, 0, 6, dtype)[:20]
    tifffile.imwrite(path := tmp_path / "a.tif", np.moveaxis(values, 2, axis))
    assert np.array_equal(Scene(path).raster().values, values)
    with pytest.raises(ImageError, match="6 bands"):
        load_image(path, RGB)


@pytest.mark.parametrize("alpha", ["unassalpha", "assocalpha", "unspecified"])
def test_a_fourth_band_can_be_named_however_it_is_marked(tmp_path, alpha):
    values = band_values(0, 0, 4, np.uint8)
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="rgb", extrasamples=[alpha])
    assert np.array_equal(load_image(path, settings_for(values, (4, 1, 2), high=255)), values[..., [3, 0, 1]])


@pytest.mark.parametrize("interleave", ["band", "pixel"])
def test_three_8_bit_bands_are_colours_even_if_marked_as_grey(tmp_path, interleave):
    pixels = colour_pixels(1, 0)
    path = write_raster(tmp_path / "a.tif", pixels, photometric="minisblack", interleave=interleave)
    assert np.array_equal(load_image(path, RGB), pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_for_colour_images(tmp_path, orientation):
    pixels = colour_pixels(0, 0)[:20]
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    for name in ("a.tif", "a.png"):
        assert np.array_equal(Scene(tmp_path / name).raster().values, Scene(tmp_path / "a.png").pixels())


@pytest.mark.parametrize("options", [{}, {"compress": "deflate"}, {"compress": "lzw"}, {"driver": "PNG"}, LOSSLESS_JP2])
@pytest.mark.parametrize("kept", [0.002, 0.5])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_file_is_named(tmp_path, options, kept):
    path = write_raster(tmp_path / "cut.jp2", values := band_values(0, 0, 3), **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ImageError, match=r"cut\.jp2: "):
        load_image(path, settings_for(values, (1,)))


def test_a_16_bit_ppm_is_refused_not_squeezed(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 65535 " + bytes(6))
    with pytest.raises(ImageError, match="more than 8 bits"):
        load_image(tmp_path / "a.ppm", RGB)


def test_too_many_bands_or_values_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ImageError, match="257 bands is over the limit"):
        Scene(write_raster(tmp_path / "a.tif", band_values(0, 0, 257, size=2))).raster()
    monkeypatch.setattr(header, "MAX_VALUES", 5000)
    with pytest.raises(ImageError, match="in 5 bands is over the limit"):
        Scene(write_raster(tmp_path / "a.tif", band_values(0, 0))).raster()


def test_only_a_model_with_its_own_bands_needs_the_extra(tmp_path, monkeypatch, caplog):
    path = write_raster(tmp_path / "a.tif", values := band_values(0, 0, 13))
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(ImageError, match="13 bands"):
        load_image(path, RGB)
    assert not caplog.records
    with pytest.raises(UnavailableError, match=r"\[geo\]"):
        load_image(path, settings_for(values, (1,)))
