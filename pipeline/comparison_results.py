"""compare.json, and its table."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from scipy import stats

from ..runtime.table import number, table
from .report import Model

FORMAT = 1


class Result(msgspec.Struct, frozen=True):
    """One student. `accuracy` is the percentage on the test split."""

    method: str
    seed: int
    accuracy: float
    val_accuracy: float
    seconds: float


class Comparison(msgspec.Struct, kw_only=True):
    """The content of compare.json."""

    format: int = FORMAT
    student: str
    test_images: int
    teacher: Model = Model()
    #: The teacher's passes over the cached views, which all the students share.
    cache_seconds: float = 0.0
    results: list[Result] = []

    def by_method(self) -> dict[str, dict[int, Result]]:
        """Return the results by method, then by seed."""
        methods: defaultdict[str, dict[int, Result]] = defaultdict(dict)
        for result in self.results:
            methods[result.method][result.seed] = result
        return dict(methods)


def mean_with_interval(values: Sequence[float], sign: str = "") -> str:
    """Format a mean with the half-width of its 95% Student's t interval, which one value does not have."""
    mean = f"{statistics.fmean(values):{sign}.2f}"
    if len(values) < 2:
        return mean
    return f"{mean} ± {stats.t.ppf(0.975, len(values) - 1) * statistics.stdev(values) / len(values) ** 0.5:.2f}"


def comparison_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """Tabulate each method's mean, and its difference seed by seed from `none` and `kd`, or else from the first."""
    methods = comparison.by_method()
    references = [name for name in ("none", "kd") if name in methods] or list(methods)[:1]

    def gain(method: str, reference: str) -> str:
        own, other = methods[method], methods[reference]
        gaps = [own[seed].accuracy - other[seed].accuracy for seed in own.keys() & other.keys()]
        return mean_with_interval(gaps, "+") if gaps and method != reference else ""

    rows = [
        [
            method,
            str(len(seeds)),
            number(statistics.fmean(each.val_accuracy for each in seeds.values())),
            mean_with_interval([each.accuracy for each in seeds.values()]),
            *(gain(method, reference) for reference in references),
            number(statistics.fmean(each.seconds for each in seeds.values()), 0),
        ]
        for method, seeds in methods.items()
    ]
    headers = ["Method", "Seeds", "Validation %", "Test %", *(f"Against {name}" for name in references), "Seconds"]
    return headers, rows


def format_comparison(comparison: Comparison) -> str:
    """Lay out what `cckd compare` prints."""
    headers, rows = comparison_table(comparison)
    notes = f"{comparison.student} on {comparison.test_images} test images. ± is a 95% interval over seeds."
    if comparison.teacher.arch:
        notes += (
            f"\nThe teacher, {comparison.teacher.arch}, scores {number(comparison.teacher.accuracy)}%. "
            f"Its cache took {comparison.cache_seconds:.0f} s more, once for all."
        )
    return f"{table(headers, rows)}\n\n{notes}\nChoose a method by validation, and keep the test for reporting."
