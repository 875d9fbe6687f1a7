"""One module a runtime. Each defines `BACKEND`, a subclass of `Backend`, and imports its library only when opened."""

from __future__ import annotations

import importlib
from pathlib import Path

from ...profiles import BACKENDS, Profile
from ..errors import CckdError, unknown
from ..machine import core_count
from .base import Backend, Options

__all__ = ["BACKENDS", "Backend", "Options", "backend_class", "open_backend"]


def backend_class(name: str) -> type[Backend]:
    """Return the class of a backend, without importing its library."""
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    return importlib.import_module(f"{__name__}.{name}").BACKEND


def open_backend(
    name: str, path: Path, precision: str, profile: Profile, threads: int | None = None, simulate: bool = False
) -> Backend:
    """Load a model file. Raises UnavailableError if the runtime is missing, and CckdError if it refuses the file."""
    options = Options(precision, threads or min(profile.threads or core_count(), core_count()), profile, simulate)
    try:
        return backend_class(name)(path, options)
    except CckdError:
        raise
    except Exception as error:  # The runtimes' errors share no narrower base.
        raise CckdError(f"{name} cannot load {path}: {error}") from error
