"""The board's code: read images, open a bundle, run it, measure it and gate it. It never imports torch."""

from __future__ import annotations

import os

# These libraries send usage data unless told not to, and read the switch when they are imported.
for _switch in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

from typing import TYPE_CHECKING  # noqa: E402

from .errors import CckdError, ImageError, UnavailableError  # noqa: E402
from .lazy import lazy_exports  # noqa: E402

if TYPE_CHECKING:
    from .benchmarking import benchmark
    from .classifier import Classifier, Prediction, predict
    from .doctor import diagnose
    from .engines import build
    from .gate import check
    from .mapping import map_raster

__all__ = [
    "CckdError",
    "Classifier",
    "ImageError",
    "Prediction",
    "UnavailableError",
    "benchmark",
    "build",
    "check",
    "diagnose",
    "map_raster",
    "predict",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "classifier": ["Classifier", "Prediction", "predict"],
        "benchmarking": ["benchmark"],
        "doctor": ["diagnose"],
        "engines": ["build"],
        "gate": ["check"],
        "mapping": ["map_raster"],
    },
)
