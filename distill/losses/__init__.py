"""Distillation losses, one a file. A method is a loss's name, a sum such as `cckd+kd`, or `none`."""

import importlib
import pkgutil
from collections.abc import Mapping

from ...profiles.tables import convert_table
from ...runtime.errors import CckdError, unknown
from ..network import Outputs
from .base import Loss

__all__ = ["Loss", "create_losses", "loss_names", "method_terms"]


def loss_names() -> list[str]:
    """List the losses: each module here that defines `LOSS`."""
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return [name for name in modules if hasattr(importlib.import_module(f"{__name__}.{name}"), "LOSS")]


def method_terms(method: str) -> list[str]:
    """Split a method into the names of its losses."""
    names = [] if method == "none" else method.split("+")
    for name in names:
        if name not in loss_names():
            raise unknown("method", name, ["none", *loss_names(), "or a sum such as cckd+kd"])
    if len(set(names)) < len(names):
        raise CckdError(f"The method '{method}' names a loss twice.")
    return names


def create_losses(
    method: str, options: Mapping[str, Mapping[str, object]], student: Outputs, teacher: Outputs
) -> dict[str, Loss]:
    """Build a method's losses from their tables in a recipe, and from a sample of each network's outputs."""
    if strangers := options.keys() - set(loss_names()):
        raise unknown("table in distill.losses", min(strangers), loss_names())
    losses = {}
    for name in method_terms(method):
        kind = importlib.import_module(f"{__name__}.{name}").LOSS
        try:
            losses[name] = kind(convert_table(options.get(name, {}), kind.Options), student, teacher)
        except ValueError as error:
            raise CckdError(f"Cannot use the loss '{name}': {error}") from error
    return losses
