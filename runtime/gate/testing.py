"""The gate inside a test suite."""

from __future__ import annotations

from typing import Any

from ..files import StrPath
from .result import GateResult
from .run import check
from .summary import text_summary


def assert_passes(bundle: StrPath, data: StrPath, **options: Any) -> GateResult:
    """Run `check` with these options, and raise AssertionError with the whole report unless it passes."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    result = check(bundle, data, **options)
    if not result.passed:
        raise AssertionError(text_summary(result))
    return result
