"""The one stopwatch: every latency that cckd reports comes from here."""

from __future__ import annotations

import time
from typing import Callable

import numpy as np

from .manifest import Latency


def time_calls(
    call: Callable[[], object],
    seconds: float = 1.0,
    least_runs: int = 20,
    warm_up_runs: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Warm up, then repeat `call` for `seconds` and at least `least_runs` times. Return each time in milliseconds.

    `call` must return only once its work is finished, as `Backend.run` does.
    """
    for _ in range(warm_up_runs):
        call()
    times_ms: list[float] = []
    end = clock() + seconds
    while len(times_ms) < least_runs or clock() < end:
        start = clock()
        call()
        times_ms.append((clock() - start) * 1000)
    return times_ms


def percentiles(times_ms: list[float]) -> Latency:
    """Summarise the times of `time_calls`."""
    return Latency(*(round(float(value), 4) for value in np.percentile(times_ms, (50, 90, 99))))
