"""The gate: run a bundle's real files on held-out images, and fail when one has lost too much."""

from __future__ import annotations

from .bounds import Bounds
from .result import Check, GateResult, VariantResult
from .run import check
from .testing import assert_passes

__all__ = ["Bounds", "Check", "GateResult", "VariantResult", "assert_passes", "check"]
