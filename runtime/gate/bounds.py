"""The bounds that a user states, in flags or in a TOML file."""

from __future__ import annotations

import math
from typing import Dict, Optional

import msgspec

from ...profiles import PRECISIONS
from ..backends import BACKENDS
from ..errors import CckdError
from ..files import StrPath, read_toml

_SHARES = ("min_accuracy", "min_agreement")


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The bounds of one variant. Each that is set is held against the observed figure, with no allowance for noise."""

    #: Percentage points of accuracy lost against FP32, and against a baseline.
    max_drop: Optional[float] = None
    #: The same, for the worst class.
    max_class_drop: Optional[float] = None
    #: Percentages of the images.
    min_accuracy: Optional[float] = None
    min_agreement: Optional[float] = None
    #: The median for the model alone, at batch 1.
    max_latency_ms: Optional[float] = None
    #: Percent over the baseline's median latency.
    max_slowdown: Optional[float] = None
    #: Millions of bytes.
    max_size_mb: Optional[float] = None

    def __post_init__(self) -> None:
        for name, value in self.stated().items():
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number, 0 or more, not {value}")
            # A fraction in the place of a percentage would pass every model.
            if name in _SHARES and (0 < value <= 1 or value > 100):
                raise ValueError(f"{name} is a percentage up to 100, such as 90, not {value}")

    def stated(self) -> dict[str, float]:
        """Return the bounds that are set."""
        return {name: getattr(self, name) for name in Limits.__struct_fields__ if getattr(self, name) is not None}


class Bounds(Limits, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A bounds file: limits for every variant, and others that replace them for one "backend/precision"."""

    variants: Dict[str, Limits] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.variants:
            backend, _, precision = name.partition("/")
            if backend not in BACKENDS or precision not in PRECISIONS:
                raise ValueError(f"'{name}' is not a variant; write backend/precision, such as \"onnxruntime/int8\"")

    def limits(self, variant: str, flags: Limits) -> Limits:
        """Return a variant's bounds. Flags come first, then its own table, then the top of the file."""
        return Limits(**{**self.stated(), **self.variants.get(variant, Limits()).stated(), **flags.stated()})


def load_bounds(bounds: Bounds | StrPath | None) -> Bounds:
    """Read a bounds file, if one is named."""
    if bounds is None:
        return Bounds()
    if isinstance(bounds, Bounds):
        return bounds
    found = read_toml(bounds, Bounds)
    if found == Bounds():
        raise CckdError(f"{bounds} states no bounds. Write one a line, such as: max_drop = 1")
    return found


def flag_limits(**flags: float | None) -> Limits:
    """Check bounds that were given one by one."""
    try:
        return Limits(**flags)
    except ValueError as error:
        raise CckdError(f"{error}.") from error
