import shutil

import numpy as np
import pytest
from PIL import Image

from cckd.distill.scaling import learn_scaling, select_bands, usual_side
from cckd.distill.scenes import Scenes
from cckd.runtime import CckdError
from cckd.runtime.dataset import read_dataset, write_dataset
from cckd.runtime.preprocess import Preprocess, load_image
from tests.fixtures import colour_pixels
from tests.rasters import band_values, write_band_classes, write_raster


def prepare(data, numbers=(), unlabelled=()):
    samples = read_dataset(data)
    selection = select_bands([each.path for each in samples], numbers)
    inputs = map(Preprocess.rgb, (16, 32))
    return Scenes(samples, inputs, data.parent, 0.6, 0.25, seed=0, unlabelled=unlabelled, selection=selection)


def learn(tmp_path, values, numbers=(), **options):
    paths = [str(write_raster(tmp_path / "a.tif", values, **options))]
    return learn_scaling(select_bands(paths, numbers), paths)


@pytest.fixture
def data(tmp_path):
    return write_band_classes(tmp_path / "data")


def test_the_usual_side_ignores_odd_images(tmp_path):
    paths = [str(tmp_path / f"{index}.png") for index in range(3)]
    for path, size in zip(paths, [(900, 900), (80, 20), (8, 8)], strict=True):
        Image.new("RGB", size).save(path)
    assert usual_side(paths, "RGB") == 40
    bands = learn(tmp_path, band_values(0, 0)[:9, :9], (1, 2))
    assert usual_side([str(tmp_path / "a.tif")], bands) == 9


def test_each_band_spans_its_own_values_without_its_outliers(tmp_path):
    ramp = np.linspace(0, 1, 1000 * 600).reshape(1000, 600)
    values = np.dstack([10000 * ramp, 500 + 1000 * ramp.T.reshape(ramp.shape), 0 * ramp + 7]).astype(np.uint16)
    values[300, :60, :2] = 65535
    bands = learn(tmp_path, values)
    assert bands.numbers == (1, 2, 3)
    assert bands.low == pytest.approx((50, 505, 7), abs=3)
    assert bands.high == pytest.approx((9950, 1495, 14), abs=3)


@pytest.mark.parametrize(
    ("dtype", "gap", "declared"),
    [("uint16", 65535, 65535), ("float32", np.nan, np.nan), ("float32", -9999, None), ("float32", 3.4e38, 3.4e38)],
)
def test_missing_pixels_do_not_stretch_the_range_and_come_out_black(tmp_path, dtype, gap, declared):
    values = band_values(0, 0, 1, dtype)
    values[:16] = gap
    bands = learn(tmp_path, values, nodata=declared)
    assert 6000 <= bands.low[0] < bands.high[0] <= 10000
    assert not bands.scale(values)[0][:16].any()


def test_a_band_with_no_values_is_an_error(tmp_path):
    values = band_values(0, 0, 3, np.float32)
    values[..., 1] = np.nan
    with pytest.raises(CckdError, match="Band 2 is NaN or nodata"):
        learn(tmp_path, values)


def test_8_bit_bands_keep_their_values(tmp_path):
    values = np.dstack([colour_pixels(0, 0), colour_pixels(1, 0)[..., 1]])
    assert np.array_equal(np.dstack(learn(tmp_path, values, (4, 1), nodata=100).scale(values)), values[..., [3, 0]])


def test_the_cache_holds_what_the_runtime_loads(data):
    with prepare(data, (5, 1, 2, 3)) as scenes:
        for size in (16, 32):
            settings = Preprocess.rgb(size).with_bands(scenes.bands)
            expected = [load_image(scenes.samples[index].path, settings) for index in (7, 0, 29)]
            assert np.array_equal(scenes.read([7, 0, 29], size), expected)


def test_only_training_images_set_the_scaling(data, tmp_path):
    with prepare(data, (3, 4)) as first:
        write_dataset(split := tmp_path / "split.csv", first.samples)
    for seed, sample in enumerate(first.samples):
        if sample.split != "train":
            write_raster(sample.path, band_values(0, seed) * 5)
    with prepare(split, (3, 4), [str(write_raster(tmp_path / "more.tif", band_values(1, 0) * 6))]) as second:
        assert (second.bands, len(second.unlabelled)) == (first.bands, 1)


def test_other_bands_keep_the_split_and_change_the_key(data):
    with prepare(data, (1, 2, 3)) as first, prepare(data, (5,)) as second:
        assert first.samples == second.samples
        assert not first.matches(second.key)


def test_a_copy_in_another_encoding_is_a_twin_and_one_changed_band_is_not(data):
    write_raster(data / "a/copy.tif", values := band_values(2, 0), interleave="band", compress="lzw", endianness="big")
    values[..., 4] += 1
    write_raster(data / "a/near.tif", values)
    with prepare(data, (4, 5)) as scenes:
        assert scenes.twins == 1


@pytest.mark.parametrize(("numbers", "message"), [((), "has 5 bands of 16-bit .* --bands 1-5"), ((2, 6), "no band 6")])
def test_bands_must_be_named_and_must_exist(data, numbers, message):
    with pytest.raises(CckdError, match=message):
        prepare(data, numbers)


def test_the_odd_files_of_a_mixed_set_are_listed(tmp_path, colours):
    deep = write_band_classes(tmp_path / "deep", count=3)
    Image.fromarray(colour_pixels(0, 0)).save(deep / "a/!first.png")
    (deep / "b/empty.tif").touch()
    with pytest.raises(CckdError, match=r"(?s)2 image.*first\.png: it has 3 bands of 8-bit.*empty\.tif: .* empty"):
        prepare(deep)
    shallow = shutil.copytree(colours, tmp_path / "shallow")
    shutil.copy(deep / "a/000.tif", shallow / "blue/!first.tif")
    with pytest.raises(CckdError, match=r"(?s)1 image.*first\.tif: it has 3 bands of 16-bit"):
        prepare(shallow)
