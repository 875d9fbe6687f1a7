"""Deciding which variants to export, before any long work."""

import importlib.util
from typing import NamedTuple

from ..profiles import Profile
from ..runtime.backends import BACKENDS
from ..runtime.board import resolve_profile
from ..runtime.errors import CckdError, UnavailableError, unknown
from ..runtime.lazy import install_command
from .formats import exporter_class
from .settings import Export

# The newest that every runtime reads, TensorRT 8.5 included.
_OPSET = 17


class Plan(NamedTuple):
    """What an export will write."""

    profile: Profile | None
    precisions: dict[str, list[str]]
    opset: int
    #: The formats that were left out, and why.
    skipped: list[str]


def _variant_names() -> list[str]:
    return [f"{backend}/{each}" for backend in BACKENDS for each in exporter_class(backend).precisions]


def plan_export(settings: Export) -> Plan:
    """Work out the variants. A format whose converter is missing is left out, unless the user named it."""
    profile = resolve_profile(settings.profile) if settings.profile else None
    precisions, skipped = {}, []
    for backend in settings.backends or BACKENDS:
        if backend not in BACKENDS:
            raise unknown("backend", backend, BACKENDS)
        kind = exporter_class(backend)
        wanted = [each for each in kind.precisions if not profile or f"{backend}/{each}" in profile.variants]
        missing = next((name for name in kind.libraries if not importlib.util.find_spec(name)), None)
        if wanted and missing:
            skipped.append(f"{backend} needs {missing}. In cckd's folder, run: {install_command(kind.extra)}")
        elif wanted:
            precisions[backend] = wanted
        elif settings.backends:
            raise CckdError(f"The profile {settings.profile} has no {backend} variant.")
    if skipped and (settings.backends or not precisions):
        raise UnavailableError("\n".join(skipped))
    if not precisions:
        raise CckdError(f"The profile {settings.profile} lists no variant that cckd exports.")
    if settings.default and settings.default not in _variant_names():
        raise unknown("default variant", settings.default, _variant_names())
    return Plan(profile, precisions, min(profile.opset, _OPSET) if profile else _OPSET, skipped)
