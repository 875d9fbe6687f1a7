"""What to ship, and how it stands beside the networks that it came from."""

from typing import NamedTuple

from ...distill.checkpoint import load_checkpoint
from ...distill.scenes import Scenes
from ...runtime.bundle import Bundle
from ...runtime.errors import UnavailableError
from ...runtime.machine import core_count, cpu_name
from ...runtime.results import VariantResult
from ..answers import Answers, variant_answers
from ..report import Report, time_network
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
    shipped: Figures
    #: "teacher", if there is one, and "student", in PyTorch.
    networks: dict[str, Figures]
    #: The processor that timed the networks for this page, where report.json has no time for them.
    timed_later_on: str | None
    chart: str


class Int8(NamedTuple):
    """The INT8 file that the page looks into."""

    name: str
    answers: Answers


def make_verdict(folder: RunFolder, report: Report, scenes: Scenes) -> Verdict:
    """Gather the figures of the default variant, the teacher and the student."""
    bundle, default = Bundle(folder.bundle), report.default_variant
    networks, timed_later_on = {}, None
    for name, model, path in (("teacher", report.teacher, folder.teacher), ("student", report.student, folder.student)):
        if model.bytes:
            if not (latency := model.latency_ms):
                latency = time_network(load_checkpoint(path).network, scenes)
                timed_later_on = f"{cpu_name()}, with {core_count()} core(s)"
            networks[name] = Figures(model.accuracy, model.bytes / 1e6, latency.p50)
    variants = {
        each.name: Figures(each.accuracy, each.bytes / 1e6, each.latency_ms.p50 if each.latency_ms else None)
        for each in report.variants
    }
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
        shipped=variants[default.name],
        networks=networks,
        timed_later_on=timed_later_on,
        chart=charts.trade_off(points, default.name),
    )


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
