"""The range of values that each activation's 8 bits should span.

ONNX Runtime's percentile calibrator holds every activation in memory and has no MSE form, and LiteRT's has only
min-max. This one streams, and serves both.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type Method = Literal["minmax", "percentile", "mse"]
type Range = tuple[float, float]
type Activations = Iterable[Mapping[str, NDArray[np.float32]]]

_BINS = 2048
_TAIL = 1e-5
_SHRINKS = np.geomspace(1, 1 / 32, 48)

#: Outside these inputs an activation function is flat, or as good as flat, so clipping there loses nothing.
SATURATION: dict[str, Range] = {
    "hardswish": (-3.0, np.inf),
    "hardsigmoid": (-3.0, 3.0),
    "sigmoid": (-8.0, 8.0),
    "silu": (-10.0, np.inf),
}


class Ranges:
    """Statistics of named tensors.

    Args:
        observe: Runs the calibration sample, and yields the tensors of each batch. It is called at most twice.
        limits: For some tensors, bounds beyond which their values make no difference.
        exact: Tensors that are never clipped, such as the logits.
    """

    def __init__(
        self, observe: Callable[[], Activations], limits: Mapping[str, Range], exact: Iterable[str] = ()
    ) -> None:
        self._observe, self._limits, self._exact = observe, limits, set(exact)
        self._chosen: dict[tuple[Method, bool], dict[str, Range]] = {}

    def choose(self, method: Method, symmetric: bool = False) -> dict[str, Range]:
        """Return each tensor's (low, high), which includes 0. `symmetric` tells MSE that the grid will be centred."""
        if method == "minmax":
            return self._extremes
        if (method, symmetric) not in self._chosen:
            self._chosen[method, symmetric] = self._extremes | {
                name: _percentile(*histogram) if method == "percentile" else _least_error(*histogram, symmetric)
                for name, histogram in self._histograms.items()
            }
        return self._chosen[method, symmetric]

    @cached_property
    def _extremes(self) -> dict[str, Range]:
        extremes: dict[str, Range] = {}
        for tensors in self._observe():
            for name, values in tensors.items():
                low, high = extremes.get(name, (0.0, 0.0))
                extremes[name] = (min(low, float(values.min())), max(high, float(values.max())))
        for name in extremes.keys() & self._limits.keys():
            extremes[name] = (
                max(extremes[name][0], self._limits[name][0]),
                min(extremes[name][1], self._limits[name][1]),
            )
        return extremes

    @cached_property
    def _histograms(self) -> dict[str, tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """Each tensor's counts, and the value that each count stands for."""
        spans = {name: span for name, span in self._extremes.items() if span[0] < span[1] and name not in self._exact}
        counts = {name: np.zeros(_BINS, np.int64) for name in spans}
        for tensors in self._observe():
            for name, (low, high) in spans.items():
                bins = (tensors[name].ravel("K") - np.float32(low)) * np.float32((_BINS - 1) / (high - low)) + 0.5
                counts[name] += np.bincount(bins.clip(0, _BINS - 1, out=bins).astype(np.intp), minlength=_BINS)
        return {name: (counts[name], np.linspace(*span, _BINS)) for name, span in spans.items()}


def _percentile(counts: NDArray[np.int64], values: NDArray[np.float64]) -> Range:
    low, high = values[np.searchsorted(counts.cumsum() / counts.sum(), (_TAIL, 1 - _TAIL))]
    return min(low, 0.0), max(high, 0.0)


def _least_error(counts: NDArray[np.int64], values: NDArray[np.float64], symmetric: bool) -> Range:
    """Find the range at which the squared errors of clipping and of rounding add up to the least."""
    lows, highs = values[0] * _SHRINKS, values[-1] * _SHRINKS
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
    above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
    spans = 2 * np.maximum(-lows[:, None], highs) if symmetric else highs - lows[:, None]
    rounded = counts.sum() - counts[np.abs(values).argmin()]  # Zero is always on the grid.
    errors = below[:, None] + above + rounded * (spans / 255) ** 2 / 12
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[low]), float(highs[high])
