"""Imports that wait until they are needed."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any, Callable

from .errors import UnavailableError


def install_command(extra: str) -> str:
    """Return the command that installs an extra of cckd."""
    return f'pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise UnavailableError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"Cannot import {module} ({error}). In cckd's folder, run: {install_command(extra)}"
        ) from error


def lazy_exports(package: str, names: dict[str, list[str]], extra: str | None = None) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, which imports each public name from its module at first use.

    `extra` installs what those modules need. A module must not share its name with an export, which importing the
    module would hide.
    """
    modules = {name: module for module, exports in names.items() for name in exports}

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = f"{package}.{modules[name]}"
        return getattr(require(module, extra) if extra else importlib.import_module(module), name)

    return load
