import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from click.testing import CliRunner
from PIL import Image
from rasterio.features import geometry_mask
from rasterio.warp import transform_geom

from cckd.runtime import CckdError, map_raster
from cckd.runtime.cli import main
from cckd.runtime.mapping import fonts
from cckd.runtime.mapping.colours import class_colours
from tests.fixtures import colour_graph, write_bundle

ISLAND = [[0, 0, 0, 2], [0, 1, 0, 2], [0, 0, 0, 2]]
WGS84_M2 = 510_065_621.7e6


def test_the_map_lies_on_the_raster_even_if_that_is_rotated(bundle, raster, mosaic, tmp_path):
    path = raster(mosaic(ISLAND)[:, :58], transform=(8, 6, 500_000, 6, -8, 5_000_000))
    result = map_raster(bundle, path, tmp_path / "map.tif", overlap=12)
    with rasterio.open(path) as scene, rasterio.open(result.map) as file, rasterio.open(result.confidence) as scores:
        assert file.crs == scores.crs == scene.crs
        assert tuple(file.transform) == tuple(scores.transform) == (32, 24, 500_000, 24, -32, 5_000_000, 0, 0, 1)
        places = [scene.xy(*pixel) for pixel in ((0, 0), (24, 24), (47, 57))]
        assert [int(value[0]) for value in file.sample(places)] == [0, 1, 2]


def test_names_stay_text_in_every_file(raster, mosaic, tmp_path):
    names = ["农田", '=<b>"A" & B, C', "rivière"]
    bundle, polygons = write_bundle(tmp_path / "bundle", classes=names), tmp_path / "map.geojson"
    result = map_raster(bundle, raster(mosaic([[0, 1, 2]])), tmp_path / "地图.tif", geojson=polygons)

    # GDAL copies into a VRT the names that it has read.
    rasterio.shutil.copy(result.map, tmp_path / "map.vrt", driver="VRT")
    band = ElementTree.parse(tmp_path / "map.vrt")
    assert [each.text for each in band.iter("Category")] == [row[1].text for row in band.iter("Row")] == names
    with rasterio.open(result.map) as file:
        assert [file.colormap(1)[index][:3] for index in range(3)] == class_colours(3)
        assert file.colormap(1)[file.nodata][3] == 0
        assert file.tags(1)["CLASS_0"] == "农田"
    rows = csv.DictReader(result.table.read_text().splitlines())
    assert [row["label"] for row in rows] == ["农田", f"'{names[1]}", "rivière"]
    assert {each["properties"]["label"] for each in json.loads(polygons.read_text())["features"]} == set(names)


def test_more_classes_than_a_byte_holds(raster, mosaic, tmp_path):
    weights = np.zeros((3, 300))
    weights[[0, 1, 2], [0, 255, 299]] = 1
    bundle = write_bundle(tmp_path / "b", {"onnxruntime/fp32": colour_graph(weights)}, map(str, range(300)))
    with rasterio.open(map_raster(bundle, raster(mosaic([[0, 1, 2]])), tmp_path / "map.tif").map) as file:
        assert file.read(1, masked=True).tolist() == [[0, 255, 299]]
        assert len(set(map(file.colormap(1).get, range(300)))) == 300


@pytest.mark.parametrize(
    ("crs", "transform", "total_m2"),
    [
        ("EPSG:32633", (10, 0, 500_000, 0, -10, 5_000_000), 48 * 58 * 100 / 0.9996**2),
        ("EPSG:2263", (10, 0, 984_250, 0, -10, 200_000), 48 * 58 * 100 * 0.3048006**2),  # In US feet.
        ("EPSG:3857", (10, 0, 0, 0, -10, 8_399_978), 48 * 58 * 100 * 0.25 * 1.00337),  # At 60 degrees north.
        ("EPSG:4326", (360 / 58, 0, -180, 0, -180 / 48, 90), WGS84_M2),
    ],
)
def test_areas_are_on_the_ground_and_stop_at_the_edge(bundle, raster, mosaic, tmp_path, crs, transform, total_m2):
    path, whole = raster(mosaic(ISLAND)[:, :58], crs, transform), crs == "EPSG:4326"
    areas = map_raster(bundle, path, tmp_path / "map.tif", overlap=14 * whole).areas
    assert sum(each.area_m2 for each in areas) == pytest.approx(total_m2, rel=2e-3 if whole else 1e-4)
    if not whole:
        assert [each[:4] for each in areas] == [(0, "red", 8, 2048), (1, "green", 1, 256), (2, "blue", 3, 480)]
        assert areas[2].percent == pytest.approx(100 * 10 / 58, rel=1e-3)


@pytest.mark.parametrize("north", [-10, 10])
def test_polygons_cover_their_class_and_wind_as_the_standard_says(bundle, raster, mosaic, tmp_path, north):
    path = raster(mosaic(ISLAND)[:, :58], transform=(10, 0, 500_000, 0, north, 5_000_000))
    map_raster(bundle, path, tmp_path / "map.tif", geojson=tmp_path / "map.json")
    features = json.loads((tmp_path / "map.json").read_text())["features"]
    expected = np.kron(ISLAND, np.ones((16, 16)))
    expected[:, 58:] = -1
    assert sorted(len(each["geometry"]["coordinates"]) for each in features) == [1, 1, 2]
    for each in features:
        shape = transform_geom("EPSG:4326", "EPSG:32633", each["geometry"])
        inside = geometry_mask([shape], (48, 64), rasterio.Affine(10, 0, 500_000, 0, north, 5_000_000), invert=True)
        assert (inside == (expected == each["properties"]["value"])).all()
        for position, ring in enumerate(each["geometry"]["coordinates"]):
            x, y = np.transpose(ring)
            assert (np.trapezoid(y, x) < 0) == (position == 0)


def test_a_raster_across_the_antimeridian(bundle, raster, mosaic, tmp_path):
    path = raster(mosaic([[1, 1, 1, 1]]), "EPSG:32660", (100, 0, 830_000, 0, -100, 100_000))
    areas = map_raster(bundle, path, tmp_path / "map.tif", geojson=tmp_path / "map.json").areas
    assert areas[1].area_m2 == pytest.approx(16 * 64 * 1e4, rel=3e-3)
    rings = [each["geometry"]["coordinates"][0] for each in json.loads((tmp_path / "map.json").read_text())["features"]]
    assert sorted(round(np.mean(ring, axis=0)[0]) for ring in rings) == [-180, 180]


def test_an_image_with_no_crs_has_shares_but_no_areas_or_polygons(bundle, mosaic, tmp_path, caplog):
    Image.fromarray(mosaic(ISLAND)).save(tmp_path / "map.png")
    areas = map_raster(bundle, tmp_path / "map.png", tmp_path / "map.tif").areas
    assert (areas[2].percent, areas[2].area_m2) == (25, None)
    assert "map.png is not georeferenced" in caplog.text
    with pytest.raises(CckdError, match=r"map\.png has no CRS"):
        map_raster(bundle, tmp_path / "map.png", tmp_path / "map.tif", geojson=tmp_path / "map.json")


def test_the_preview_shows_the_scene_its_map_and_a_swatch_for_each_class_found(bundle, raster, mosaic, tmp_path):
    result = map_raster(bundle, raster(mosaic([[0, 2], [2, 2]])), tmp_path / "map.tif")
    page, colours = np.asarray(Image.open(result.preview)), class_colours(3)
    scene, classes, legend = page[16:656, 16:656], page[16:656, 672:1312], page[:, 1312:]
    assert (scene[10::20, 10::20] == mosaic([[0, 2], [2, 2]])).all()
    assert [tuple(classes[100, column]) for column in (100, 500)] == [colours[0], colours[2]]
    assert [(legend == colour).all(axis=2).any() for colour in colours] == [True, False, True]


def test_a_name_that_no_font_can_draw_is_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(fonts, "_FILES", ["absent.ttf"])
    fonts.font_for("dense forest", 15)
    assert not caplog.text
    fonts.font_for("农田", 15)
    assert "No font here can draw '农田'" in caplog.text


def test_a_new_map_drops_the_overviews_and_statistics_of_the_old(bundle, raster, mosaic, tmp_path):
    map_raster(bundle, path := raster(mosaic(ISLAND)), tmp_path / "map.tif", geojson=path.with_suffix(".json"))
    for name in ("map.tif.ovr", "map.confidence.tif.aux.xml"):
        (tmp_path / name).write_text("old")
    map_raster(bundle, path, tmp_path / "map.tif", geojson=path.with_suffix(".json"))
    ends = ["areas.csv", "confidence.tif", "preview.png", "tif", "tif.aux.xml"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"map.{end}" for end in ends]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scene.tif --out scene.tif", "also uses that file"),
        ("scene.vrt --out scene.tif", "also uses that file"),
        ("scene.tif --out map.tif --geojson map.areas.csv", "also uses that file"),
        ("scene.tif --out map.tif --geojson .", "it is a folder"),
        ("scene.tif --out map.png", "end its name with .tif"),
        ("scene.tif --out map.tif --overlap 16", "less than the tile (16 px)"),
        ("scene.tif --out map.tif --min-valid 50", "from 0 to 1"),
        ("scene.tif --out map.tif --bands r,g,b", "r,g,b"),
        ("scene.tif --out other.tif", "other.tif exists, and is not part of an earlier map"),
        ("scene.tif --out text.tif", "text.tif exists"),
        ("scene.tif --out map.tif --geojson text.tif", "text.tif exists"),
        ("absent.tif --out map.tif", "absent.tif does not exist"),
        ("text.tif --out map.tif", "Cannot read text.tif as a raster"),
        ("cut.tif --out map.tif", "cut.tif is damaged"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(bundle, raster, mosaic, monkeypatch, arguments, cause):
    path = raster(mosaic(ISLAND))
    monkeypatch.chdir(path.parent)
    rasterio.shutil.copy(path, "scene.vrt", driver="VRT")
    path.with_name("cut.tif").write_bytes(path.read_bytes()[:-3000])
    path.with_name("other.tif").write_bytes(path.read_bytes())
    path.with_name("text.tif").write_text("notes")
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    result = CliRunner().invoke(main, ["map", str(bundle), *arguments.split()])
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before


@pytest.mark.parametrize(("absent", "status", "text"), [("torch", 0, "66.7"), ("rasterio", 2, '".[geo]"')])
def test_the_command_needs_rasterio_and_not_torch(bundle, raster, mosaic, tmp_path, absent, status, text):
    code = f"import sys; sys.modules[{absent!r}] = None; from cckd.runtime.cli import main; main()"
    command = [sys.executable, "-c", code, "map", bundle, raster(mosaic(ISLAND)), "--out", tmp_path / "map.tif"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, text in result.stdout + result.stderr) == (status, True), result.stderr


def test_coordinates_outside_the_projection_are_refused_every_time(bundle, raster, mosaic, tmp_path):
    """GDAL reports the first twenty failures of a transformation, and then only returns infinity."""
    path = raster(mosaic(ISLAND), "EPSG:32601", (10, 0, 1e12, 0, -10, 5_000_000))
    for _ in range(2):
        with pytest.raises(CckdError, match="do not suit its CRS"):
            map_raster(bundle, path, tmp_path / "map.tif")
