import numpy as np
import pytest
from rasterio import Affine

from tests.fixtures import colour_pixels, write_bundle
from tests.rasters import write_raster


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """A 16 px model that names the brightest channel."""
    return write_bundle(tmp_path_factory.mktemp("map") / "bundle")


@pytest.fixture(scope="session")
def mosaic():
    """Make pixels from rows of class indices, with a 16 px patch for each."""
    return lambda rows: np.vstack([np.hstack([colour_pixels(each, 0, 16) for each in row]) for row in rows])


@pytest.fixture(scope="session")
def raster(tmp_path_factory):
    """Save pixels as a GeoTIFF: by default 10 m a pixel, on the central meridian of UTM zone 33."""

    def write(values, crs="EPSG:32633", transform=(10, 0, 500_000, 0, -10, 5_000_000), **options):
        path = tmp_path_factory.mktemp("raster") / "scene.tif"
        return write_raster(path, values, crs=crs, transform=transform and Affine(*transform), **options)

    return write
