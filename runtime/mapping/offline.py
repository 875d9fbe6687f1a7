"""Keeping GDAL off the network. A VRT, a side-car file and many other formats can name a URL to read from."""

from __future__ import annotations

import os
import threading
from contextlib import contextmanager
from typing import Iterator

from ..lazy import require

# GDAL has no switch for this, but libcurl fails before any look-up if its proxy has no host.
_NO_ROUTE = "offline://"
_GDAL_OPTIONS = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": _NO_ROUTE, "GDAL_HTTPS_PROXY": _NO_ROUTE}
_VARIABLES = {
    # Off the main thread, `rasterio.Env` does not reach the other threads that read.
    **_GDAL_OPTIONS,
    # The netCDF library calls libcurl itself.
    "http_proxy": _NO_ROUTE,
    "https_proxy": _NO_ROUTE,
    "no_proxy": "",
    "NO_PROXY": "",
    "PROJ_NETWORK": "OFF",
}

_lock = threading.Lock()
_users = 0


@contextmanager
def offline() -> Iterator[None]:
    """Make every libcurl request in this process fail. Python's own clients read `os.environ`, which stays as it is."""
    global _users
    rasterio = require("rasterio", "geo")
    with _lock:
        _users += 1
        for name, value in _VARIABLES.items():
            os.putenv(name, value)
    try:
        # Options outrank variables. An outermost Env would take ours for the user's, and put them back as it ends.
        with rasterio.Env(), rasterio.Env(**_GDAL_OPTIONS):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore()


def _restore() -> None:
    for name in _VARIABLES:
        if name in os.environ:
            os.putenv(name, os.environ[name])
        else:
            os.unsetenv(name)
