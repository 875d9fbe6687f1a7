"""compare.json, and its table."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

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
    pretrained: bool = True
    test_images: int
    val_images: int = 0
    #: The model-labelled images that every method but `none` also trains on.
    unlabelled_images: int = 0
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
    references = references if len(methods) > 1 else []

    def gain(method: str, reference: str, score: Callable[[Result], float]) -> str:
        own, other = methods[method], methods[reference]
        gaps = [score(own[seed]) - score(other[seed]) for seed in own.keys() & other.keys()]
        return mean_with_interval(gaps, "+") if gaps and method != reference else ""

    rows = [
        [
            method,
            str(len(seeds)),
            mean_with_interval([each.val_accuracy for each in seeds.values()]),
            *(gain(method, reference, lambda each: each.val_accuracy) for reference in references[:1]),
            mean_with_interval([each.accuracy for each in seeds.values()]),
            *(gain(method, reference, lambda each: each.accuracy) for reference in references),
            number(statistics.fmean(each.seconds for each in seeds.values()), 0),
        ]
        for method, seeds in methods.items()
    ]
    validation = ["Validation %", *(f"Validation - {name}" for name in references[:1])]
    return ["Method", "Seeds", *validation, "Test %", *(f"Test - {name}" for name in references), "Seconds"], rows


def comparison_notes(comparison: Comparison) -> Iterator[str]:
    """Yield what a reader needs to know beside the table."""
    methods, teacher = comparison.by_method(), comparison.teacher
    start = "pretrained" if comparison.pretrained else "random"
    yield f"Each student is {comparison.student}, from {start} weights, on {comparison.test_images} test images."
    if comparison.unlabelled_images:
        yield f"Every method but none also trained on {comparison.unlabelled_images} model-labelled images."
    if teacher.arch:
        yield (
            f"The teacher, {teacher.arch}, scores {number(teacher.accuracy)}%. "
            f"Its cache took {comparison.cache_seconds:.0f} s more, once for all."
        )
    if any(len(seeds) > 1 for seeds in methods.values()):
        yield "± is a 95% interval over seeds. A difference pairs the seeds that both methods have."
    yield "Choose a method by validation, and keep the test for reporting."
    if count := comparison.val_images:
        yield f"Each of the {count} validation images is worth {100 / count:.2f} points."


def format_comparison(comparison: Comparison) -> str:
    """Lay out what `cckd compare` prints."""
    headers, rows = comparison_table(comparison)
    return "\n".join([table(headers, rows), "", *comparison_notes(comparison)])
