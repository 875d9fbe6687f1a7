"""From what a worker recorded to the figures that are reported."""

from __future__ import annotations

from typing import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..manifest import Variant
from ..results import Sustained, VariantResult, Window
from ..sensors import Monitor
from .job import Outcome, Timing


def measured_result(variant: Variant, outcome: Outcome, monitor: Monitor | None) -> VariantResult:
    """Report a variant's speed, memory and power, or why it has none."""
    model = outcome.model
    sensors = monitor.between(model.start, model.end) if monitor and model else None
    power_w = sensors.power_w if sensors else None
    return VariantResult(
        backend=variant.backend,
        precision=variant.precision,
        file=variant.file,
        bytes=variant.bytes,
        within_budget=variant.within_budget,
        status=outcome.status,
        not_run=outcome.reason,
        latency_ms=model.latency_ms if model else None,
        runtime=outcome.runtime,
        threads=outcome.threads,
        batch=1 if model else None,
        runs=model.runs if model else None,
        file_to_label_ms=outcome.file_to_label_ms,
        throughput=outcome.throughput,
        cold_start_ms=outcome.cold_start_ms,
        peak_memory_mb=outcome.peak_memory_mb,
        sensors=sensors,
        joules_per_image=power_w * model.mean_ms / 1000 if power_w and model else None,
        sustained=_sustained(outcome.sustained, monitor) if monitor and outcome.sustained else None,
    )


def with_scores(
    result: VariantResult,
    labels: Sequence[int] | None,
    truth: NDArray[np.int64],
    reference: ArrayLike | None,
    classes: Sequence[str],
) -> VariantResult:
    """Add the accuracy of a variant's `labels`, and their agreement with `reference`."""
    if labels is None:
        return result
    given = np.asarray(labels)
    correct = given == truth
    return msgspec.structs.replace(
        result,
        accuracy=_percentage(correct),
        agreement=None if reference is None else _percentage(given == np.asarray(reference)),
        class_accuracy={name: _percentage(correct[truth == index]) for index, name in enumerate(classes)},
    )


def with_speedups(results: Sequence[VariantResult]) -> list[VariantResult]:
    """Compare each variant's median latency with that of its own backend's FP32."""
    fp32_ms = {each.backend: each.latency_ms.p50 for each in results if each.precision == "fp32" and each.latency_ms}
    return [
        msgspec.structs.replace(each, speedup=round(fp32_ms[each.backend] / each.latency_ms.p50, 3))
        if each.latency_ms and each.backend in fp32_ms
        else each
        for each in results
    ]


def _percentage(hits: NDArray[np.bool_]) -> float | None:
    return 100 * int(hits.sum()) / len(hits) if len(hits) else None


def _sustained(timings: Sequence[Timing], monitor: Monitor) -> Sustained:
    windows = [
        Window(
            end_s=round(timing.end - timings[0].start, 2),
            latency_ms=timing.latency_ms,
            images_per_s=round(1000 / timing.mean_ms, 2),
            sensors=monitor.between(timing.start, timing.end),
        )
        for timing in timings
    ]
    return Sustained(windows=windows, slowdown=round(windows[-1].latency_ms.p50 / windows[0].latency_ms.p50, 3))
