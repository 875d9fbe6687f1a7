"""The front of accuracy against latency that `fit` found."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from ..fitting.budget import front
from ..fitting.record import Search, read_search
from ..fitting.summary import HEADERS, findings, timed_on, trial_rows
from ..report import Report
from ..run_folder import RunFolder
from . import charts

# The points of accuracy that the chart shows below its finished models.
_BELOW = 6


class Front(NamedTuple):
    """The page's section on a search."""

    findings: list[str]
    headers: Sequence[str]
    rows: list[list[str]]
    winner: str | None
    timed: int
    chart: str


def make_front(folder: RunFolder, report: Report | None) -> Front | None:
    """Gather the section, for a folder that `fit` made."""
    if not (search := read_search(folder)) or not search.winner:
        return None
    chart = draw_front([search], {})
    return Front(findings(search, report), HEADERS, trial_rows(search), search.winner, len(search.trials), chart)


@charts.chart
def draw_front(searches: Sequence[Search], others: Mapping[str, tuple[float, float]]) -> Figure:
    """Plot what these searches trained on one machine. `others` adds models by name, as (latency in ms, accuracy)."""
    figure = Figure((6.4, 4.2 + 0.25 * len(others)), layout="constrained")
    axes = figure.subplots()
    trials = [each for search in searches for each in search.trials if each.epochs]
    finished = [each for each in trials if each.score]
    best = front(finished, lambda each: each.accuracy)
    if dropped := [(each.latency_ms, each.accuracy) for each in trials if not each.score]:
        axes.plot(*zip(*dropped, strict=True), "x", color="#8a94a0", label="Dropped, partly trained")
    x, y, margins = zip(*((t.latency_ms, t.accuracy, t.score.margin) for t in finished if t.score), strict=True)
    axes.errorbar(x, y, margins, fmt="D", color="C0", elinewidth=0.8, label="Trained in full, as exported")
    axes.step([each.latency_ms for each in best], [each.accuracy for each in best], where="post", color="C0")
    winners = [(search.best.latency_ms, search.best.accuracy) for search in searches]
    axes.plot(*zip(*winners, strict=True), "o", markersize=15, fillstyle="none", color="black", label="Chosen")
    for number, (name, point) in enumerate(others.items(), 1):
        axes.plot(*point, "s", color=f"C{number}", label=name)
    if len(searches) == 1:
        budget = searches[0].request.budget
        for draw, limit in ((axes.axvline, budget.max_latency_ms), (axes.axhline, budget.min_accuracy)):
            if limit:
                draw(limit, color="#8a94a0", linestyle="--", linewidth=1)
    # A candidate that was dropped near chance would squeeze all the others into a line.
    if (lowest := min([*y, *(accuracy for _, accuracy in others.values())]) - _BELOW) > axes.get_ylim()[0]:
        axes.set_ylim(lowest, axes.dataLim.ymax + 1)
    charts.latency_axis(axes)
    axes.set_xlim(axes.dataLim.xmin / 1.6, axes.dataLim.xmax * 1.6)
    axes.set(
        xlabel=f"Median latency on {timed_on(searches[0])}, ms (log scale)",
        ylabel=f"{'Validation or test' if others else 'Validation'} accuracy, %",
    )
    figure.legend(loc="outside lower center", ncols=1 if others else 3)
    return figure
