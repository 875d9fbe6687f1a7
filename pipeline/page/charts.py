"""Charts, as images. Classes appear in them by number: their names stay in the page, where any script shows."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import accumulate

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from ...distill.checkpoint import Epoch
from ...distill.scenes import Indices
from ...profiles import BACKENDS
from .pictures import data_uri

SMOOTHING = 0.6
_STYLE = {
    "svg.hashsalt": "cckd",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}
_MARKERS = {"fp32": "o", "fp16": "s", "int8": "D", "teacher": "^", "student": "v"}
_PAIRED = matplotlib.colormaps["tab20"](np.arange(20))
_CLASS_COLOURS = [to_hex(colour) for colour in (*_PAIRED[::2], *_PAIRED[1::2])]


def class_colour(index: int) -> str:
    """Return a class's colour. They repeat after twenty classes."""
    return _CLASS_COLOURS[index % len(_CLASS_COLOURS)]


def smoothed(values: Sequence[float]) -> list[float]:
    """Return the paper's exponential moving average."""
    return list(accumulate(values, lambda before, value: SMOOTHING * before + (1 - SMOOTHING) * value))


def chart[**P](draw: Callable[P, Figure]) -> Callable[P, str]:
    """Draw in the page's style, whatever the user's is, and return the image's address."""

    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        file = io.BytesIO()
        with matplotlib.rc_context():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
            figure = draw(*args, **kwargs)
            if figure.get_rasterized():
                figure.savefig(file, format="webp", dpi=200, pil_kwargs={"quality": 85})
                return data_uri(file.getvalue(), "webp")
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return data_uri(file.getvalue(), "svg+xml")

    return drawn


def _axes(height: float = 3.2) -> tuple[Figure, Axes]:
    figure = Figure((4.6, height), layout="constrained")
    return figure, figure.subplots()


def _look(name: str) -> dict[str, str]:
    """Give "backend/precision" the same colour and marker in every chart."""
    backend, _, precision = name.partition("/")
    return {
        "color": f"C{BACKENDS.index(backend)}" if backend in BACKENDS else "#5b6570",
        "marker": _MARKERS.get(precision, "X"),
    }


def latency_axis(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers that do not collide. Call it once the points are drawn."""
    axes.set(xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if axes.dataLim.xmax < 200 * axes.dataLim.xmin else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure) -> None:
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handletextpad=0.4, handlelength=1.4)


@chart
def trade_off(points: Mapping[str, tuple[float, float]], default: str) -> Figure:
    """Plot each model's (latency in ms, accuracy), with a ring around the default."""
    figure, axes = _axes(3.9)
    for name, point in points.items():
        axes.plot(*point, linestyle="", markersize=7, alpha=0.85, label=name, **_look(name))  # type: ignore[arg-type]
    if default in points:
        axes.plot(*points[default], "o", markersize=17, fillstyle="none", color="black")
    latencies, accuracies = zip(*points.values(), strict=True)
    latency_axis(axes)
    axes.set(xlabel="Median latency, ms (log scale)", ylabel="Test accuracy, %")
    axes.set(xlim=(min(latencies) / 1.7, max(latencies) * 1.7))
    axes.set(ylim=(min(accuracies) - 1, min(max(accuracies) + 1, 100.3)))
    _legend(figure)
    return figure


@chart
def bars(values: Mapping[str, float], label: str) -> Figure:
    """Plot one figure for each "backend/precision"."""
    figure, axes = _axes(0.8 + 0.28 * len(values))
    drawn = axes.barh(list(values), list(values.values()), color=[_look(name)["color"] for name in values])
    axes.bar_label(drawn, fmt="{:,.2f}", padding=3)
    axes.set(xlabel=label, xmargin=0.18)
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    return figure


@chart
def over_time(series: Mapping[str, Sequence[tuple[float, float]]], label: str) -> Figure:
    """Plot each variant's (seconds, value) pairs."""
    figure, axes = _axes()
    for name, points in series.items():
        seconds, values = np.transpose(points)
        axes.plot(seconds / 60, values, markersize=4, label=name, **_look(name))  # type: ignore[arg-type]
    axes.set(xlabel="Minutes under load", ylabel=label)
    axes.set_xlim(left=0)
    axes.ticklabel_format(useOffset=False)
    _legend(figure)
    return figure


@chart
def error_curves(history: Sequence[Epoch], worst_error: float) -> Figure:
    """Plot training and validation error, smoothed, over the faint raw values."""
    figure, axes = _axes()
    epochs, marker = range(1, len(history) + 1), "." if len(history) <= 20 else ""
    for name, colour, errors in (
        ("Training", "C0", [100 - epoch.train_accuracy for epoch in history]),
        ("Validation", "C1", [100 - epoch.val_accuracy for epoch in history]),
    ):
        axes.plot(epochs, errors, color=colour, alpha=0.25)
        axes.plot(epochs, smoothed(errors), color=colour, marker=marker, label=name, clip_on=False)
    axes.set(xlabel="Epoch", ylabel="Error, %", ylim=(0, max(1.05 * worst_error, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure


@chart
def clusters(points: NDArray[np.float32], truth: Indices) -> Figure:
    """Plot N x 2 points by class, with each class's number on its most central point."""
    figure = Figure((4.6, 4.0), rasterized=True)  # As SVG, a hundred classes take half a megabyte.
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98))
    colours = [class_colour(each) for each in truth]
    axes.scatter(points[:, 0], points[:, 1], s=11, c=colours, linewidths=0, alpha=0.8)
    present = np.unique(truth)
    for index in present:
        members = points[truth == index]
        x, y = members[np.linalg.norm(members - np.median(members, 0), axis=1).argmin()]
        size, halo = 10 if len(present) <= 30 else 6.5, [withStroke(linewidth=2, foreground="white")]
        axes.text(x, y, str(index + 1), size=size, weight="bold", ha="center", va="center", path_effects=halo)
    axes.set_axis_off()
    return figure
