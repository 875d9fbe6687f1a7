"""Importing TensorRT, and hearing what it logs."""

from __future__ import annotations

import logging
from collections import deque
from functools import lru_cache
from types import ModuleType
from typing import Any

from ...errors import CckdError, UnavailableError
from ..base import import_runtime

log = logging.getLogger(__name__)


def load_tensorrt() -> ModuleType:
    """Import TensorRT 8.5 or later, or raise UnavailableError with the fix."""
    trt = import_runtime("tensorrt", "tensorrt")
    if not hasattr(trt, "TensorIOMode"):
        raise UnavailableError(
            f"This is TensorRT {getattr(trt, '__version__', 'of unknown version')}, and cckd needs 8.5 or later "
            "(JetPack 5.1). Upgrade it, or choose another backend."
        )
    return trt


@lru_cache(maxsize=None)
def logger_of(trt: ModuleType) -> Any:
    """Return the logger to give to TensorRT. It keeps the first one for the whole process, so there is only one."""

    class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=10)

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                self.errors.append(message)
            log.log(logging.WARNING if severity == trt.ILogger.Severity.WARNING else logging.DEBUG, message)

    return Logger()


def failure(trt: ModuleType, what: str, kind: type[CckdError] = CckdError) -> CckdError:
    """Make the error for a failed call. TensorRT returns only None or False, and gives its reasons to the logger."""
    errors = logger_of(trt).errors
    message = "\n  ".join([f"TensorRT {trt.__version__} {what}.", *errors])
    errors.clear()
    return kind(message)
