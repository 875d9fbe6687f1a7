"""Distillation losses, one a file. A method is a loss's name, a sum such as `cckd+kd`, or `none`."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...profiles.tables import convert_table
from ...runtime.errors import CckdError, unknown
from ..network import Outputs
from .base import Loss, LossOptions

__all__ = ["Loss", "create_losses", "loss_names", "loss_options", "method_terms"]


def loss_names() -> list[str]:
    """List the losses: each module here that defines `LOSS`."""
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return [name for name in modules if hasattr(importlib.import_module(f"{__name__}.{name}"), "LOSS")]


def method_terms(method: str) -> list[str]:
    """Split a method into the names of its losses."""
    names = [] if method == "none" else method.split("+")
    for name in names:
        if name == "none":
            raise CckdError(f"none cannot be part of the sum '{method}'. Every method already has cross-entropy.")
        if name not in loss_names():
            raise unknown("method", name, ["none", *loss_names(), "or a sum such as cckd+kd"])
    if len(set(names)) < len(names):
        raise CckdError(f"The method '{method}' names a loss twice.")
    return names


def loss_options(tables: Mapping[str, Mapping[str, object]]) -> dict[str, LossOptions]:
    """Return every loss's options. A table is checked whether or not a method uses it."""
    if strangers := tables.keys() - set(loss_names()):
        raise unknown("table in distill.losses", min(strangers), loss_names())
    options = {}
    for name in loss_names():
        with _blaming(name):
            options[name] = convert_table(tables.get(name, {}), _kind(name).Options)
    return options


def create_losses(
    method: str, tables: Mapping[str, Mapping[str, object]], student: Outputs, teacher: Outputs
) -> dict[str, Loss]:
    """Build a method's losses from their tables in a recipe, and from a sample of each network's outputs."""
    losses, options = {}, loss_options(tables)
    for name in method_terms(method):
        with _blaming(name):
            losses[name] = _kind(name)(options[name], student, teacher)
    return losses


def _kind(name: str) -> type[Loss]:
    return importlib.import_module(f"{__name__}.{name}").LOSS


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CckdError(f"Cannot use the loss '{name}': {error}") from error
