"""Putting the page together."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from ...distill.network import STRIDES
from ...distill.scenes import Scenes
from ...runtime.benchmarking import VARIANT_HEADERS, variant_rows
from ...runtime.device import format_device
from ...runtime.files import read_json
from ...runtime.results import Benchmark
from ...runtime.table import number
from ..comparison_results import FORMAT, Comparison, comparison_notes, comparison_table
from ..report import read_report
from ..run_folder import RunFolder
from . import charts
from .board_charts import board_charts
from .front import make_front
from .galleries import confident_mistakes, flips, photos
from .scores import accuracy_interval, score
from .subjects import Subject, examples, study
from .verdict import ask_int8, make_verdict


def render(folder: RunFolder, scenes: Scenes, boards: Sequence[Benchmark]) -> bytes:
    """Return the page of a folder that has report.json, compare.json or both."""
    report = read_report(folder) if folder.report.exists() else None
    comparison = read_json(folder.comparison, Comparison, FORMAT) if folder.comparison.exists() else None
    verdict = make_verdict(folder, report) if report else None
    int8 = ask_int8(folder, report, scenes) if report else None

    teachers = [study("Teacher", folder.teacher, scenes)] if folder.teacher.exists() else []
    students = [study("Student", folder.student, scenes)] if report else []
    students += _compared(folder, comparison, scenes) if comparison else []
    subjects, student = teachers + students, students[0]
    if comparison and not report:
        student = students[_best_by_validation(comparison)]

    truth, size = scenes.labels[scenes.test], student.card.preprocess.size
    scores = {each.name: each.scores for each in subjects}
    if int8:
        scores[int8.name] = score(truth, int8.answers.labels, len(scenes.classes))
    flipped = flips(truth, student.answers, int8.answers) if int8 else None
    mistakes = confident_mistakes(truth, student.answers)
    accuracies = [min(epoch.train_accuracy, epoch.val_accuracy) for each in subjects for epoch in each.card.history]
    page = _template().render(
        title=folder.path.resolve().name,
        scenes=scenes,
        test_counts=np.bincount(truth, minlength=len(scenes.classes)),
        verdict=verdict,
        front=make_front(folder, report),
        comparison=comparison,
        boards=boards,
        subjects=subjects,
        teacher=teachers[0] if teachers else None,
        student=student,
        scores=scores,
        worst_error=100 - min(accuracies),
        examples=photos(scenes, np.flatnonzero(np.isin(scenes.test, examples(scenes))), size),
        int8=int8,
        flipped=flipped,
        flipped_photos=photos(scenes, flipped.positions, size) if flipped else [],
        mistakes=len(mistakes),
        mistaken_photos=photos(scenes, mistakes, size),
    )
    return page.encode(errors="replace")  # A folder's name need not be UTF-8.


def _compared(folder: RunFolder, comparison: Comparison, scenes: Scenes) -> list[Subject]:
    """Study each method's first seed, which is not chosen by its score."""
    firsts = {method: min(seeds) for method, seeds in comparison.by_method().items()}
    return [study(method, folder.compared_student(method, seed), scenes) for method, seed in firsts.items()]


def _best_by_validation(comparison: Comparison) -> int:
    methods = comparison.by_method().values()
    return int(np.argmax([np.mean([each.val_accuracy for each in seeds.values()]) for seeds in methods]))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = number
    environment.globals.update(
        STRIDES=STRIDES,
        VARIANT_HEADERS=VARIANT_HEADERS,
        accuracy_interval=accuracy_interval,
        board_charts=board_charts,
        charts=charts,
        comparison_notes=comparison_notes,
        comparison_table=comparison_table,
        format_device=format_device,
        variant_rows=variant_rows,
    )
    return environment.get_template("page.html")
