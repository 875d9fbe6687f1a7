"""A benchmark as tables for people."""

from __future__ import annotations

from typing import Iterable, Sequence

from ..device import format_device
from ..manifest import Latency
from ..results import STUDENT, Benchmark, Sustained, VariantResult
from ..sensors import Reading
from ..table import number, table

_PERCENTILES = ("p50 ms", "p90 ms", "p99 ms")
_SENSORS = ("Power W", "Max temp C", "CPU MHz", "GPU MHz", "GPU load %", "Throttling")
VARIANT_HEADERS = ("Model", "Size MB", "Accuracy %", "Agreement %", *_PERCENTILES, "Speed-up", "Note")


def model_row(name: str, accuracy: float | None, size_bytes: int | None = None, note: str = "") -> list[str]:
    """Make a row under VARIANT_HEADERS for a model that is not a variant, such as the teacher."""
    return [name, number(None if size_bytes is None else size_bytes / 1e6), number(accuracy), *[""] * 5, note]


def variant_rows(variants: Iterable[VariantResult], default: str | None = None) -> list[list[str]]:
    """Make a row under VARIANT_HEADERS for each variant. `default` names one to mark, as "backend/precision"."""
    return [
        [
            each.name,
            number(each.bytes / 1e6),
            number(each.accuracy),
            number(each.agreement),
            *_latency_cells(each.latency_ms),
            "n/a" if each.speedup is None else f"{each.speedup:.2f}x",
            _note(each, default),
        ]
        for each in variants
    ]


def variant_table(
    variants: Sequence[VariantResult], above: Iterable[Sequence[str]] = (), default: str | None = None
) -> str:
    """Lay out the variants under any rows from `model_row`, followed by the reasons why some did not run."""
    names_by_reason: dict[str, list[str]] = {}
    for each in variants:
        if each.not_run:
            names_by_reason.setdefault(each.not_run, []).append(each.name)
    lines = table(VARIANT_HEADERS, [*above, *variant_rows(variants, default)], (0, len(VARIANT_HEADERS) - 1))
    return "\n".join([lines, *(f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items())])


def format_benchmark(result: Benchmark) -> str:
    """Lay out all that `cckd benchmark` prints."""
    ran = [each for each in result.variants if each.status == "ok"]
    sections = [format_device(result.device), _subject(result), variant_table(result.variants)]
    if ran:
        sections.append(_runtime_table(ran))
    if ran and result.idle is not None:
        sections += [_serving_table(ran), _power_table(ran, result.idle)]
    sections += [_sustained_table(each.name, each.sustained) for each in ran if each.sustained]
    return "\n\n".join(sections)


def _subject(result: Benchmark) -> str:
    scored = f"{result.images} images scored" if result.images else "no images scored (give --data)"
    reference = "the PyTorch student" if result.reference == STUDENT else result.reference
    return (
        f"{result.arch} at {result.image_size} px, {scored}.{f' Agreement is with {reference}.' if reference else ''}\n"
        "Latency is of the model alone at batch 1. Speed-up is over the same backend's FP32."
    )


def _note(variant: VariantResult, default: str | None) -> str:
    notes = {
        "default": variant.name == default,
        "over accuracy budget": not variant.within_budget,
        "not run": variant.status == "unavailable",
        "FAILED": variant.status == "failed",
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def _latency_cells(latency: Latency | None) -> list[str]:
    return [number(value) for value in ((latency.p50, latency.p90, latency.p99) if latency else (None,) * 3)]


def _sensor_cells(reading: Reading) -> list[str]:
    return [
        number(reading.power_w),
        number(reading.temperature_c, 1),
        *(number(value, 0) for value in (reading.cpu_mhz, reading.gpu_mhz, reading.gpu_load_percent)),
        "n/a" if reading.throttling is None else ", ".join(reading.throttling) or "none",
    ]


def _runtime_table(variants: Sequence[VariantResult]) -> str:
    rows = [
        [each.name, used.version, used.provider, used.precision, number(each.threads, 0), number(each.runs, 0)]
        for each in variants
        if (used := each.runtime)
    ]
    return table(("Model", "Version", "Provider", "Computes in", "Threads", "Timed runs"), rows, range(4))


def _serving_table(variants: Sequence[VariantResult]) -> str:
    headers = [
        "Model",
        *(f"File to label\n{name}" for name in _PERCENTILES),
        *(f"Images/s\nbatch {point.batch}" for point in variants[0].throughput or ()),
        "Cold start\nms",
        "Peak memory\nMiB",
    ]
    rows = [
        [
            each.name,
            *_latency_cells(each.file_to_label_ms),
            *(number(point.images_per_s, 1) for point in each.throughput or ()),
            number(each.cold_start_ms, 0),
            number(each.peak_memory_mb, 0),
        ]
        for each in variants
    ]
    return table(headers, rows)


def _power_table(variants: Sequence[VariantResult], idle: Reading) -> str:
    rows, sources = [["idle", "", *_sensor_cells(idle)]], [idle.power_source]
    for each in variants:
        reading, joules = each.sensors or Reading(), each.joules_per_image
        rows.append([each.name, number(None if joules is None else joules * 1000), *_sensor_cells(reading)])
        sources.append(reading.power_source)
    source = "; ".join(dict.fromkeys(filter(None, sources))) or "n/a"
    return f"{table(('Model', 'mJ/image', *_SENSORS), rows)}\nPower source: {source}"


def _sustained_table(name: str, sustained: Sustained) -> str:
    rows = [
        [
            number(each.end_s, 1),
            *_latency_cells(each.latency_ms),
            number(each.images_per_s, 1),
            *_sensor_cells(each.sensors),
        ]
        for each in sustained.windows
    ]
    return (
        f"Sustained, {name}: median latency ended at {sustained.slowdown:.2f}x its start.\n"
        f"{table(('Until s', *_PERCENTILES, 'Images/s', *_SENSORS), rows, ())}"
    )
