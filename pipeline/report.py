"""report.json: a run's figures on the test split, and the table that ends `cckd run`."""

import logging
import shlex
import time
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from ..distill.checkpoint import load_checkpoint
from ..distill.device import CPU_FP32
from ..distill.network import Network
from ..distill.scenes import Scenes
from ..runtime.benchmarking import benchmark, model_row, variant_table
from ..runtime.bundle import Bundle
from ..runtime.files import read_json
from ..runtime.machine import core_count
from ..runtime.manifest import Choice, Latency
from ..runtime.results import Device, VariantResult
from ..runtime.timing import percentiles, time_calls
from .answers import network_answers
from .config import Config
from .run_folder import RunFolder

log = logging.getLogger(__name__)

FORMAT = 1
_FAR_BEHIND = 10


class Data(msgspec.Struct, frozen=True, kw_only=True):
    """The split."""

    classes: list[str]
    train: int
    val: int
    test: int
    #: Files that repeat another's pixels. Each stays on its twin's side of the split.
    twins: int


class Model(msgspec.Struct, frozen=True, kw_only=True):
    """A PyTorch network's figures. They are all None for the teacher of a run that has none."""

    arch: str | None = None
    method: str | None = None
    pretrained: bool | None = None
    image_size: int | None = None
    accuracy: float | None = None
    parameters: int | None = None
    bytes: int | None = None
    epochs: int | None = None
    images_seen: int | None = None
    #: In PyTorch, in fp32 on the CPU, at batch 1.
    latency_ms: Latency | None = None


class Seconds(msgspec.Struct, frozen=True, kw_only=True):
    """The time of each stage, over all the commands that worked on it. A teacher from another run costs 0."""

    teacher: float
    distill: float
    export: float
    total: float


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The content of report.json. Accuracy and agreement are percentages of the test split."""

    format: int = FORMAT
    data: Data
    image_size: int
    teacher: Model
    student: Model
    default: Choice
    variants: list[VariantResult]
    seconds: Seconds
    device: Device

    @property
    def default_variant(self) -> VariantResult:
        """The figures of the bundle's default."""
        return next(each for each in self.variants if Choice(each.backend, each.precision) == self.default)

    @property
    def shortfall(self) -> str:
        """Why the default is too inaccurate to ship, or "" if it is not."""
        name, reference = ("teacher", self.teacher) if self.teacher.arch else ("student", self.student)
        accuracy = self.default_variant.accuracy
        behind = accuracy is not None and accuracy < (reference.accuracy or 0) - _FAR_BEHIND
        return f"over {_FAR_BEHIND} points behind the {name}" if behind else ""


def read_report(folder: RunFolder) -> Report:
    """Read a finished run's report.json."""
    return read_json(folder.report, Report, FORMAT)


def measure_run(
    folder: RunFolder, config: Config, scenes: Scenes, export_seconds: float, other_seconds: float
) -> Report:
    """Score the teacher, the student and each variant on the test split, and time the variants."""
    start = time.perf_counter()
    log.info("Scoring the test split")
    teacher, teacher_seconds = Model(), 0.0
    if folder.teacher.exists():
        teacher, _, teacher_seconds = measure_model(folder.teacher, scenes, timed=True)
    student, labels, student_seconds = measure_model(folder.student, scenes, timed=True)
    bundle = Bundle(folder.bundle)
    # `scenes.test` is sorted by class, and the benchmark goes through split.csv from the top.
    measured = benchmark(bundle, folder.split, quick=True, reference_labels=labels[np.argsort(scenes.test)])
    seconds = {
        "teacher": 0.0 if config.teacher_checkpoint else teacher_seconds,
        "distill": student_seconds,
        "export": export_seconds,
    }
    seconds["total"] = sum(seconds.values()) + other_seconds + time.perf_counter() - start
    return Report(
        data=Data(
            classes=scenes.classes,
            train=len(scenes.train),
            val=len(scenes.val),
            test=len(scenes.test),
            twins=scenes.twins,
        ),
        image_size=config.student.image_size,
        teacher=teacher,
        student=student,
        default=bundle.manifest.default,
        variants=measured.variants,
        seconds=Seconds(**{name: round(value, 1) for name, value in seconds.items()}),
        device=measured.device,
    )


def measure_model(path: Path, scenes: Scenes, timed: bool = False) -> tuple[Model, NDArray[np.int64], float]:
    """Return a checkpoint's figures, its labels for the test split, and its training time."""
    network, card, _ = load_checkpoint(path)
    labels = network_answers(network, path, scenes).labels
    model = Model(
        arch=card.arch,
        method=card.method,
        pretrained=card.pretrained,
        image_size=card.preprocess.size,
        accuracy=round(100 * float((labels == scenes.labels[scenes.test]).mean()), 2),
        parameters=sum(each.numel() for each in network.parameters()),
        bytes=path.stat().st_size,
        epochs=len(card.history),
        images_seen=sum(epoch.images for epoch in card.history),
        latency_ms=time_network(network, scenes) if timed else None,
    )
    return model, labels, card.seconds


@torch.no_grad()
def time_network(network: Network, scenes: Scenes) -> Latency:
    """Time a network on one image in fp32, with all the CPU's cores or with one, whichever is faster.

    Where other work holds a core, PyTorch's threads wait for each other at every layer. That can take hundreds of
    times as long as one thread does, and would inflate the exported file's speed-up as much.
    """
    image = CPU_FP32.images(scenes.read(scenes.test[:1], network.preprocess.size))
    CPU_FP32.place(network).eval()
    threads, latencies = torch.get_num_threads(), []
    try:
        for count in {1, core_count()}:
            torch.set_num_threads(count)
            times_ms = time_calls(lambda: network(image), seconds=0.3, least_runs=10, warm_up_runs=3)
            latencies.append(percentiles(times_ms))
    finally:
        torch.set_num_threads(threads)
    return min(latencies, key=lambda each: each.p50)


def format_report(report: Report, folder: RunFolder) -> str:
    """Lay out a run's result for people."""
    teacher, student = report.teacher, report.student
    rows = [
        model_row(
            "student", student.accuracy, student.bytes, f"{student.arch}, {student.image_size} px, {student.method}"
        )
    ]
    if teacher.arch:
        rows.insert(
            0, model_row("teacher", teacher.accuracy, teacher.bytes, f"{teacher.arch}, {teacher.image_size} px")
        )
    default = report.default_variant
    minutes, seconds = divmod(round(report.seconds.total), 60)
    return (
        f"{variant_table(report.variants, rows, default.name)}\n\n"
        f"Accuracy is on {report.data.test} test images, and agreement is with the PyTorch student. "
        f"Latency is at batch 1 on {report.device.cpu}.\n"
        f"The run took {minutes} min {seconds} s. Its default is {folder.bundle / default.file}; try: "
        f"cckd predict {shlex.quote(str(folder.bundle))} IMAGE"
    ) + (report.shortfall and f"\nDo not ship it yet: it is {report.shortfall}.")
