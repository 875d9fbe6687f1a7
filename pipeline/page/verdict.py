"""What to ship, and how it stands beside the networks that it came from."""

from typing import NamedTuple

from ...distill.scenes import Scenes
from ...runtime.bundle import Bundle
from ...runtime.errors import UnavailableError
from ...runtime.results import VariantResult
from ..answers import Answers, variant_answers
from ..report import Model, Report
from ..run_folder import RunFolder
from . import charts


class Figures(NamedTuple):
    """One row of the verdict. What was not measured is None."""

    accuracy: float | None
    megabytes: float
    latency_ms: float | None


class Verdict(NamedTuple):
    """The top of a run's page."""

    report: Report
    default: VariantResult
    #: The default's files, relative to the run.
    files: list[str]
    budget: float
    #: Whether the default was named, as a search names its winner, and not chosen for its speed.
    preferred: bool
    shipped: Figures
    #: "teacher", if there is one, and "student", in PyTorch.
    networks: dict[str, Figures]
    chart: str


class Int8(NamedTuple):
    """The INT8 file that the page looks into."""

    name: str
    answers: Answers


def make_verdict(folder: RunFolder, report: Report) -> Verdict:
    """Gather the figures of the default variant, the teacher and the student."""
    bundle, default = Bundle(folder.bundle), report.default_variant
    models = {"teacher": report.teacher, "student": report.student}
    networks = {name: _figures(model) for name, model in models.items() if model.bytes}
    variants = {each.name: _figures(each) for each in report.variants}
    points = {
        name: (each.latency_ms, each.accuracy)
        for name, each in (variants | {f"PyTorch/{name}": each for name, each in networks.items()}).items()
        if each.latency_ms and each.accuracy is not None
    }
    (exported,) = bundle.variants(default.backend, default.precision)
    return Verdict(
        report=report,
        default=default,
        files=[f"{folder.bundle.name}/{name}" for name in dict.fromkeys((exported.file, *exported.sha256))],
        budget=bundle.manifest.budget,
        preferred=exported.preferred,
        shipped=variants[default.name],
        networks=networks,
        chart=charts.trade_off(points, default.name),
    )


def _figures(measured: Model | VariantResult) -> Figures:
    latency = measured.latency_ms
    return Figures(measured.accuracy, (measured.bytes or 0) / 1e6, latency.p50 if latency else None)


def ask_int8(folder: RunFolder, report: Report, scenes: Scenes) -> Int8 | None:
    """Ask the default variant if it is INT8, or else the fastest INT8 file that runs here. There may be none."""
    bundle = Bundle(folder.bundle)
    ranks = {
        (each.backend, each.precision): (each is not report.default_variant, each.latency_ms.p50)
        for each in report.variants
        if each.precision == "int8" and each.latency_ms
    }
    for choice in sorted(ranks, key=ranks.__getitem__):
        (variant,) = bundle.variants(*choice)
        try:
            return Int8(variant.name, variant_answers(bundle, variant, folder.int8_answers, scenes))
        except UnavailableError:
            continue
    return None
