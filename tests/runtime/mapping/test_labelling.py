import tracemalloc
from itertools import product

import msgspec
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cckd.runtime import CckdError, Classifier, map_raster
from cckd.runtime.bundle import Bundle
from cckd.runtime.files import write_json
from cckd.runtime.mapping import labelling
from cckd.runtime.mapping.grid import Axis
from tests.fixtures import COLOURS, write_bundle
from tests.rasters import band_values, settings_for, write_raster

NONE = 255


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def labels(bundle, path, **options):
    return read(map_raster(bundle, path, path.with_name("map.tif"), **options).map).tolist()


def band_bundle(folder, values, numbers):
    manifest = Bundle(write_bundle(folder)).manifest
    write_json(
        folder / "manifest.json", msgspec.structs.replace(manifest, preprocess=settings_for(values, numbers, 16))
    )
    return folder


@settings(max_examples=25)
@given(st.tuples(st.integers(1, 90), st.integers(1, 90)), st.integers(8, 40), st.data())
def test_each_cell_gets_what_predict_gives_its_tile_however_the_raster_is_read(bundle, raster, shape, tile, data):
    step = data.draw(st.integers(5, tile))
    pixels = np.random.default_rng(shape).integers(1, 256, (*shape, 3), dtype=np.uint8)
    pixels[: data.draw(st.integers(0, 30)), : data.draw(st.integers(0, 60))] = 0
    path = raster(pixels, nodata=0, tiled=data.draw(st.booleans()), blockxsize=32, blockysize=32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labelling, "_WINDOW_BYTES", data.draw(st.sampled_from([1, 6000, 1 << 20])))
        patch.setattr(labelling, "_QUEUE_BYTES", data.draw(st.sampled_from([15_000, 1 << 30])))
        result = map_raster(bundle, path, path.with_name("map.tif"), tile, overlap=tile - step)

    found, scores = read(result.map), read(result.confidence)
    rows, columns = (Axis(length, tile, step) for length in shape)
    assert found.shape == (rows.cells, columns.cells)
    assert sum(each.pixels for each in result.areas) == pixels.any(axis=2).sum()
    with Classifier(bundle) as classifier:
        for row, column in product(range(rows.cells), range(columns.cells)):
            image = pixels[rows.tile_of(row), columns.tile_of(column)]
            if image.any(axis=2).mean() < 0.9 or not pixels[rows.cell(row), columns.cell(column)].any():
                assert (found[row, column], np.isnan(scores[row, column])) == (NONE, True)
            else:
                Image.fromarray(image).save(path.with_name("tile.bmp"))
                (expected,) = classifier.predict(path.with_name("tile.bmp"))
                assert (COLOURS[found[row, column]], scores[row, column]) == (
                    expected.label,
                    pytest.approx(expected.score),
                )


@pytest.mark.parametrize("kind", ["nodata", "alpha", "mask"])
def test_tiles_with_too_little_data_get_no_class(bundle, raster, mosaic, kind):
    pixels, valid = mosaic([[0, 1, 2, 1]]), np.full((16, 64), 255, np.uint8)
    valid[:, :16] = valid[:12, 16:32] = valid[:8, 32:48] = 0
    if kind == "nodata":
        pixels[:, 48:, 0] = 0  # Nodata in one band alone is a colour.
        path = raster(pixels * (valid[..., None] > 0), nodata=0)
    else:
        path = raster(np.dstack([pixels, valid]) if kind == "alpha" else pixels)
    if kind == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(valid)
    assert labels(bundle, path, min_valid=0.5) == [[NONE, NONE, 2, 1]]
    assert labels(bundle, path, min_valid=0) == [[NONE, 1, 2, 1]]
    assert labels(bundle, path) == labels(bundle, path, min_valid=1) == [[NONE, NONE, NONE, 1]]


def test_a_tile_is_as_large_as_a_training_image_unless_told_otherwise(raster, mosaic, tmp_path):
    manifest = Bundle(write_bundle(tmp_path)).manifest
    write_json(tmp_path / "manifest.json", msgspec.structs.replace(manifest, scene_size=32))
    path = raster(mosaic([[0, 0, 2, 2]] * 2))
    assert labels(tmp_path, path) == [[0, 2]]
    assert labels(tmp_path, path, tile=16) == [[0, 0, 2, 2]] * 2
    write_json(tmp_path / "manifest.json", msgspec.structs.replace(manifest, scene_size=None))
    with pytest.raises(CckdError, match="Give their side as --tile"):
        labels(tmp_path, path)


def test_near_infrared_that_gdal_calls_alpha_masks_nothing(bundle, raster, mosaic):
    infrared = np.repeat(np.uint8([[0, 90]]), 16, axis=1).repeat(16, axis=0)
    assert labels(bundle, raster(np.dstack([mosaic([[0, 1]]), infrared])), bands="3,2,1") == [[2, 1]]


def test_a_palette_becomes_its_colours(bundle, raster):
    path = raster(np.repeat(np.uint8([[7, 9]]), 16, axis=1).repeat(16, axis=0)[..., None], photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {7: (0, 0, 200), 9: (0, 200, 0)})
    assert labels(bundle, path) == [[2, 1]]


def test_a_fourth_band_is_not_guessed_at(bundle, raster, mosaic):
    path = raster(np.dstack([np.zeros((16, 32), np.uint8), mosaic([[0, 1]])]), photometric="minisblack")
    with pytest.raises(CckdError, match=r"scene\.tif gives 4 bands of 8-bit values.*--bands"):
        labels(bundle, path)
    assert labels(bundle, path, bands=[4, 3, 2]) == [[2, 1]]
    assert labels(bundle, path, bands="2-4") == [[0, 1]]
    with pytest.raises(CckdError, match="has bands 1 to 4"):
        labels(bundle, path, bands=[0, 1, 2])


def test_thirteen_bands_of_16_bits_get_the_labels_of_predict(bundle, raster, tmp_path):
    tiles = [band_values(band, 0, count=13) for band in (3, 2, 1, 3)]
    values, model = np.hstack(tiles), band_bundle(tmp_path / "bands", tiles[0], (4, 3, 2))
    expected = Classifier(model).predict(write_raster(tmp_path / f"{n}.tif", each) for n, each in enumerate(tiles))
    result = map_raster(model, raster(values), tmp_path / "map.tif", tile=32)
    assert read(result.map).tolist() == [[COLOURS.index(each.label) for each in expected]] == [[0, 1, 2, 0]]
    assert read(result.confidence)[0].tolist() == pytest.approx([each.score for each in expected])
    assert labels(model, raster(values[..., 1:5]), tile=32, bands="3,2,1") == [[0, 1, 2, 0]]

    with pytest.raises(CckdError, match="gives 3 bands of 16-bit values, and the model takes 8-bit"):
        labels(bundle, raster(values[..., :3]))
    with pytest.raises(CckdError, match="gives 12 bands of 16-bit values, and the model takes images with 13"):
        labels(model, raster(values[..., :12]))


def test_nan_is_nodata_and_an_added_alpha_band_is_a_mask(raster, tmp_path):
    values = np.hstack([band_values(1, seed, dtype=np.float32, size=16) for seed in range(3)])
    model, alpha = band_bundle(tmp_path / "bands", values, (1, 2, 3)), np.ones((16, 48), np.float32)
    values[:, :16], alpha[:, 32:] = np.nan, 0
    path = raster(np.dstack([values, alpha]))
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [*file.colorinterp[:5], rasterio.enums.ColorInterp.alpha]
    assert labels(model, path) == [[NONE, 1, NONE]]


def test_memory_does_not_grow_with_the_raster(bundle, raster, monkeypatch):
    monkeypatch.setattr(labelling, "_WINDOW_BYTES", 1 << 20)
    monkeypatch.setattr(labelling, "_QUEUE_BYTES", 2 << 20)
    pixels = np.ones((512, 40_000, 3), np.uint8)
    path = raster(pixels, tiled=True, compress="packbits")
    tracemalloc.start()
    try:
        map_raster(bundle, path, path.with_name("map.tif"), 512)
        assert tracemalloc.get_traced_memory()[1] < pixels.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_TILE_BYTES"])
def test_limits_are_stated(bundle, raster, mosaic, monkeypatch, limit):
    monkeypatch.setattr(labelling, limit, 1)
    with pytest.raises(CckdError, match=r"scene\.tif .*over the limit"):
        labels(bundle, raster(mosaic([[0, 1]])))


def test_a_mask_of_one_band_counts_like_that_of_the_whole_raster(bundle, raster, mosaic, tmp_path):
    pixels, valid = mosaic([[0, 0]])[..., :1], np.full((16, 32, 1), 255, np.uint8)
    valid[:, :16] = 0
    band = '<VRTRasterBand dataType="Byte"><SimpleSource><SourceFilename>{}</SourceFilename></SimpleSource>{}'
    band += "</VRTRasterBand>"
    masked = band.format(raster(pixels), f"<MaskBand>{band.format(raster(valid), '')}</MaskBand>")
    (path := tmp_path / "scene.vrt").write_text(f'<VRTDataset rasterXSize="32" rasterYSize="16">{masked}</VRTDataset>')
    assert [label == NONE for label in labels(bundle, path)[0]] == [True, False]
