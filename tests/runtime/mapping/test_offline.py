"""A local raster never makes GDAL connect. Every address here is that of a server on loopback."""

import os
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import rasterio

from cckd.runtime import CckdError, map_raster
from cckd.runtime.mapping.offline import offline

TILE_SERVICE = """<GDAL_WMS><Service name="TMS"><ServerUrl>URL/${z}/${x}/${y}.png</ServerUrl></Service>
<DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>1</UpperLeftY><LowerRightX>1</LowerRightX><LowerRightY>0</LowerRightY>
<TileLevel>0</TileLevel><TileCountX>1</TileCountX><TileCountY>1</TileCountY></DataWindow></GDAL_WMS>"""
CATALOGUE = "<GDAL_WMTS><GetCapabilitiesUrl>URL</GetCapabilitiesUrl></GDAL_WMTS>"


def vrt(*sources):
    """A grey mosaic of 16 px files, side by side."""
    parts = "".join(
        f"<SimpleSource><SourceFilename>{source}</SourceFilename>"
        '<SrcRect xOff="0" yOff="0" xSize="16" ySize="16"/>'
        f'<DstRect xOff="{16 * index}" yOff="0" xSize="16" ySize="16"/></SimpleSource>'
        for index, source in enumerate(sources)
    )
    band = f'<VRTRasterBand dataType="Byte" band="1">{parts}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="{16 * len(sources)}" rasterYSize="16">{band}</VRTDataset>'


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Has a `url`, and lists its `connections`. As on many machines, its host is exempt from any proxy."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.server.connections.append(self.request.recv(4096))
            self.request.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.connections = f"http://127.0.0.1:{server.server_address[1]}/{tmp_path.name}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(vrt("/vsicurl/URL/a.tif"), id="vsicurl"),
        pytest.param(vrt("/vsicurl?proxy=URL&amp;url=URL/a.tif"), id="own proxy"),
        pytest.param(vrt("/vsicurl_streaming/URL/a.tif"), id="streaming"),
        pytest.param(vrt("/vsizip//vsicurl/URL/a.zip/a.tif"), id="zip"),
        pytest.param(vrt("URL/a.tif"), id="http"),
        pytest.param(vrt('NETCDF:"URL/a.nc":band'), id="opendap"),
        pytest.param(vrt('ZARR:"/vsicurl/URL/a/"'), id="zarr"),
        pytest.param(TILE_SERVICE, id="wms"),
        pytest.param(CATALOGUE, id="wmts"),
    ],
)
@pytest.mark.parametrize("threaded", [False, True])
def test_a_file_that_names_a_url_is_refused_with_no_connection(bundle, server, tmp_path, content, threaded):
    (path := tmp_path / "scene.tif").write_text(content.replace("URL", server.url))
    arguments = (bundle, path, tmp_path / "map.tif")
    with pytest.raises(CckdError, match="reads only local files"), ThreadPoolExecutor(1) as pool:
        pool.submit(map_raster, *arguments).result() if threaded else map_raster(*arguments)
    assert not server.connections


def test_a_side_car_file_cannot_connect_either(bundle, server, raster, mosaic, tmp_path):
    path = raster(mosaic([[0]]))
    path.with_name("scene.tif.ovr").write_text(CATALOGUE.replace("URL", server.url))
    map_raster(bundle, path, tmp_path / "map.tif")
    assert not server.connections


def test_proj_fetches_no_grid(bundle, server, raster, mosaic, tmp_path):
    path = raster(mosaic([[0]]), "EPSG:27700", (10, 0, 400_000, 0, -10, 300_000))
    proj = {"PROJ_NETWORK": "ON", "PROJ_NETWORK_ENDPOINT": server.url, "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path)}
    command = [sys.executable, "-m", "cckd.runtime", "map", bundle, path, "--out", "map.tif", "--geojson", "map.json"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | proj, capture_output=True, text=True)
    assert (done.returncode, server.connections) == (0, []), done.stderr


def test_a_local_mosaic_is_mapped_and_the_network_is_back_afterwards(bundle, server, raster, mosaic, tmp_path):
    (path := tmp_path / "scene.vrt").write_text(vrt(raster(mosaic([[0]])), raster(mosaic([[1]]))))
    assert sum(area.pixels for area in map_raster(bundle, path, tmp_path / "map.tif").areas) == 2 * 16 * 16
    with pytest.raises(OSError, match="404"):
        rasterio.open(f"{server.url}/a.tif")


def test_the_first_of_two_maps_to_end_leaves_the_other_offline(server):
    before = dict(os.environ)
    with offline():
        with offline():
            assert os.environ == before
        with pytest.raises(rasterio.errors.RasterioIOError):
            rasterio.open(f"{server.url}/a.tif")
    assert not server.connections


def test_the_callers_own_proxy_is_not_used(bundle, server, tmp_path):
    (path := tmp_path / "scene.vrt").write_text(vrt(f"{server.url}/a.tif"))
    with rasterio.Env(GDAL_HTTP_PROXY=server.url), pytest.raises(CckdError, match="reads only local files"):
        map_raster(bundle, path, tmp_path / "map.tif")
    assert not server.connections
