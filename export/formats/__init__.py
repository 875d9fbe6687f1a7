"""One module a backend, named as in `runtime.backends`. Each defines `EXPORTER`, a subclass of `Exporter`."""

import importlib

from .base import Exporter, NoConverterError, UnsupportedError

__all__ = ["Exporter", "NoConverterError", "UnsupportedError", "exporter_class"]


def exporter_class(backend: str) -> type[Exporter]:
    """Return a backend's exporter, without importing its converter."""
    return importlib.import_module(f"{__name__}.{backend}").EXPORTER
