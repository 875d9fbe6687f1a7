"""The `compare` job: methods x seeds, with one teacher, one split and equal budgets."""

import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from ..distill import stages
from ..distill.checkpoint import load_checkpoint
from ..distill.losses import method_terms
from ..distill.scenes import Scenes
from ..runtime.errors import CckdError
from ..runtime.files import StrPath, read_json, write_json
from .comparison_results import FORMAT, Comparison, Result
from .config import Config, Options, resolve_config
from .page import add_page
from .preparation import Job, prepare
from .report import measure_model
from .run_folder import RunFolder
from .students import connect, run_each, teach_teacher, train_student

log = logging.getLogger(__name__)


def compare(
    data: StrPath,
    out: StrPath,
    methods: str | Sequence[str],
    seeds: int = 3,
    scheduler: str | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Train a student for each method and seed, and write compare.json and report.html, as `cckd compare` does.

    Repeating a call goes on from where the last one stopped, also with more methods or seeds.

    Args:
        data, out, options: As for `run`.
        methods: Such as `["none", "kd", "cckd+kd"]` or `"none,kd"`.
        seeds: How many students each method gets. Their seeds count up from `seed`, which alone makes the split.
        scheduler: The address of a Dask scheduler, whose workers see `data` and `out` at the same paths.

    Raises:
        CckdError: Bad input, found before any long work, or `out` holds a different run.
    """
    if options.get("method"):
        raise CckdError("compare takes no --method. List all of them in --methods, such as --methods none,kd,cckd.")
    listed = methods if isinstance(methods, str) else ",".join(methods)
    methods = "+".join(map(str.strip, listed.lower().split("+"))).replace(",", " ").split()
    if not methods or seeds < 1 or len({frozenset(method_terms(each)) for each in methods}) < len(methods):
        raise CckdError("Name each method once with --methods, such as --methods none,kd,cckd, and at least one seed.")
    folder = RunFolder(Path(out).absolute())
    with connect(scheduler) as cluster, prepare(folder, resolve_config(data, options), data, methods) as job:
        teach_teacher(job, cluster)
        comparison = _earlier(job)
        done = {(each.method, each.seed) for each in comparison.results}
        todo = [(m, s) for s in range(job.config.seed, job.config.seed + seeds) for m in methods if (m, s) not in done]
        comparison.cache_seconds += _fill_cache(job, [method for method, _ in todo])
        calls = [(replace(job.config, distill=replace(job.config.distill, method=m)), s) for m, s in todo]
        for count, result in enumerate(run_each(_student, folder, job.scenes, calls, cluster), 1):
            log.info("Finished %s with seed %d (%d of %d).", result.method, result.seed, count, len(todo))
            comparison.results.append(result)
            write_json(folder.comparison, comparison)
        comparison.results.sort(key=lambda each: ([*methods, each.method].index(each.method), each.method, each.seed))
        write_json(folder.comparison, comparison)
        shutil.rmtree(folder.cache, ignore_errors=True)
        add_page(folder, job.scenes)
        return comparison


def _earlier(job: Job) -> Comparison:
    """Return what is already done in this folder."""
    folder, scenes = job.folder, job.scenes
    comparison = Comparison(student=job.config.student.arch, test_images=len(scenes.test))
    if folder.comparison.exists():
        comparison = read_json(folder.comparison, Comparison, FORMAT)
        comparison.results = [
            each for each in comparison.results if folder.compared_student(each.method, each.seed).exists()
        ]
    comparison.pretrained, comparison.val_images = job.config.student.pretrained, len(scenes.val)
    comparison.unlabelled_images = len(scenes.unlabelled)
    if folder.teacher.exists():
        comparison.teacher = measure_model(folder.teacher, scenes)[0]
    return comparison


def _fill_cache(job: Job, methods: list[str]) -> float:
    """Ask the teacher once for all the methods, so that no student's time includes that. Return the seconds."""
    start, config, folder = time.perf_counter(), job.config, job.folder
    if terms := dict.fromkeys(term for method in methods for term in method_terms(method)):
        student = job.student or load_checkpoint(folder.student).network
        together = replace(config.distill, method="+".join(terms))
        stages.share_cache([student], job.scenes, together, config.student.augment.window, folder.teacher, folder.cache)
    return round(time.perf_counter() - start, 1)


def _student(folder: RunFolder, scenes: Scenes, config: Config, seed: int) -> Result:
    path = folder.compared_student(config.distill.method, seed)
    train_student(folder, scenes, config, seed, path)
    network, card, _ = load_checkpoint(path)
    val, test = (
        100 * float((stages.label_images(network, scenes, part) == scenes.labels[part]).mean())
        for part in (scenes.val, scenes.test)
    )
    return Result(config.distill.method, seed, round(test, 3), round(val, 3), round(card.seconds, 1))
