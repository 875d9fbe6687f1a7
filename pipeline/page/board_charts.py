"""The charts of one board's benchmark."""

from collections.abc import Callable

from ...runtime.results import Benchmark, VariantResult, Window
from . import charts

_BY_VARIANT: dict[str, Callable[[VariantResult], float | None]] = {
    "Median latency, ms": lambda each: each.latency_ms.p50 if each.latency_ms else None,
    "Energy for one image, mJ": lambda each: each.joules_per_image and 1000 * each.joules_per_image,
}
_OVER_TIME: dict[str, Callable[[Window], float | None]] = {
    "Temperature, °C": lambda window: window.sensors.temperature_c,
    "Power, W": lambda window: window.sensors.power_w,
    "Median latency, ms": lambda window: window.latency_ms.p50,
}


def board_charts(board: Benchmark) -> dict[str, str]:
    """Return a chart, by its description, of each thing that the board measured."""
    drawn = {}
    for label, figure in _BY_VARIANT.items():
        if values := {each.name: value for each in board.variants if (value := figure(each)) is not None}:
            drawn[f"{label}, by variant"] = charts.bars(values, label)
    sustained = {each.name: each.sustained.windows for each in board.variants if each.sustained}
    for label, reading in _OVER_TIME.items():
        series = {
            name: points
            for name, windows in sustained.items()
            if (points := [(each.end_s, value) for each in windows if (value := reading(each)) is not None])
        }
        if series:
            drawn[f"{label}, over time"] = charts.over_time(series, label)
    return drawn
