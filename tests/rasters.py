"""Generated 16-bit and multi-band images."""

import warnings

import numpy as np
import rasterio

from cckd.runtime.bands import Bands, Layout
from cckd.runtime.preprocess import Preprocess


def write_raster(path, values, driver="GTiff", **options):
    """Save H x W x bands values with GDAL, as users' tools do."""
    height, width, count = values.shape
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(path, "w", driver, width, height, count, dtype=values.dtype, **options) as file,
    ):
        file.write(np.moveaxis(values, 2, 0))
    return path


def band_values(band, seed, count=5, dtype=np.uint16, size=32):
    """Noise from 1000 to 10000, in which one band is the brightest."""
    values = np.random.default_rng([band, seed]).integers(1000, 5000, (size, size, count))
    values[..., band] += 5000
    return values.astype(dtype)


def write_band_classes(folder, per_class=10, count=5, **options):
    """Write class folders of TIFFs. The classes a, b and c are brightest in the last three bands."""
    for band, name in enumerate("abc", count - 3):
        (folder / name).mkdir(parents=True)
        for seed in range(per_class):
            write_raster(folder / name / f"{seed:03}.tif", band_values(band, seed, count), **options)
    return folder


def settings_for(values, numbers, size=32, low=0, high=10200, nodata=()):
    """Pre-processing that takes these bands from images like `values`."""
    count, dtype = Layout.of(values)
    ends = {"low": (low,) * len(numbers), "high": (high,) * len(numbers)}
    return Preprocess.rgb(size).with_bands(Bands(numbers=numbers, count=count, dtype=dtype, nodata=nodata, **ends))
