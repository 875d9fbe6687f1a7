"""The `compare` job: methods x seeds, with one teacher, one split and equal budgets."""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from filelock import FileLock
from msgspec.structs import replace

from ..distill import stages
from ..distill.checkpoint import load_checkpoint
from ..distill.losses import method_terms
from ..distill.scenes import Scenes
from ..runtime.dataset import read_dataset
from ..runtime.errors import CckdError
from ..runtime.files import StrPath, read_json, write_json
from .cluster import Cluster
from .comparison_results import FORMAT, Comparison, Result
from .config import Config, Options, resolve_config
from .exporting import open_scenes
from .preparation import Job, prepare, unlabelled_paths
from .report import measure_model
from .run_folder import RunFolder

log = logging.getLogger(__name__)

# Torch's seed belongs to the process, so two students on one worker's threads would disturb each other.
_ONE_AT_A_TIME = threading.Lock()


def compare(
    data: StrPath,
    out: StrPath,
    methods: Sequence[str],
    seeds: int = 3,
    scheduler: str | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Train a student for each method and seed, and write compare.json, as `cckd compare` does.

    Repeating a call goes on from where the last one stopped, also with more methods or seeds.

    Args:
        data, out, options: As for `run`.
        methods: Such as `["none", "kd", "cckd+kd"]`.
        seeds: How many students each method gets. Their seeds count up from `seed`, which alone makes the split.
        scheduler: The address of a Dask scheduler, whose workers see `data` and `out` at the same paths.

    Raises:
        CckdError: Bad input, found before any long work, or `out` holds a different run.
    """
    if not methods or seeds < 1 or len(set(methods)) < len(methods) or options.get("method"):
        raise CckdError("Name each method once with --methods, such as --methods none,kd,cckd, and at least one seed.")
    folder = RunFolder(Path(out).absolute())
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(scheduler)) if scheduler else None
        job = stack.enter_context(prepare(folder, resolve_config(data, options), data, methods))
        if cluster:
            cluster.check_paths([folder.config, Path(job.scenes.samples[0].path).absolute()])
        if job.teacher:
            stages.fine_tune(job.teacher, job.scenes, job.config.teacher, job.config.seed, folder.teacher)
        comparison = _earlier(job)
        done = {(each.method, each.seed) for each in comparison.results}
        todo = [(m, s) for s in range(job.config.seed, job.config.seed + seeds) for m in methods if (m, s) not in done]
        comparison.cache_seconds += _fill_cache(job, [method for method, _ in todo])
        if cluster:
            results = cluster.map(_student_on_worker, [(folder.path, *each) for each in todo])
        else:
            results = (_student(folder, job.config, job.scenes, *each) for each in todo)
        for count, result in enumerate(results, 1):
            log.info("Finished %s with seed %d (%d of %d).", result.method, result.seed, count, len(todo))
            comparison.results.append(result)
            write_json(folder.comparison, comparison)
        comparison.results.sort(key=lambda each: ([*methods, each.method].index(each.method), each.method, each.seed))
        write_json(folder.comparison, comparison)
        shutil.rmtree(folder.cache, ignore_errors=True)
        return comparison


def _earlier(job: Job) -> Comparison:
    """Return what is already done in this folder."""
    folder, comparison = job.folder, Comparison(student=job.config.student.arch, test_images=len(job.scenes.test))
    if folder.comparison.exists():
        comparison = read_json(folder.comparison, Comparison, FORMAT)
        comparison.results = [each for each in comparison.results if _path(folder, each.method, each.seed).exists()]
    if folder.teacher.exists():
        comparison.teacher = measure_model(folder.teacher, job.scenes)[0]
    return comparison


def _fill_cache(job: Job, methods: list[str]) -> float:
    """Ask the teacher once for all the methods, so that no student's time includes that. Return the seconds."""
    start, config, folder = time.perf_counter(), job.config, job.folder
    if terms := dict.fromkeys(term for method in methods for term in method_terms(method)):
        student = job.student or load_checkpoint(folder.student).network
        together = replace(config.distill, method="+".join(terms))
        with stages.open_teacher(student, job.scenes, config.student, together, 0, folder.teacher, folder.cache):
            pass
    return round(time.perf_counter() - start, 1)


def _path(folder: RunFolder, method: str, seed: int) -> Path:
    return folder.compared / f"{method}-{seed}.safetensors"


def _student(folder: RunFolder, config: Config, scenes: Scenes, method: str, seed: int) -> Result:
    path = _path(folder, method, seed)
    # A worker that the scheduler has given up on may still be writing.
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if not path.exists():
            network = stages.start_network(config.student, len(scenes.classes), seed)
            distillation = replace(config.distill, method=method)
            stages.distil(network, scenes, config.student, distillation, seed, path, folder.teacher, folder.cache)
    network, card, _ = load_checkpoint(path)
    val, test = (
        100 * float((stages.label_images(network, scenes, part) == scenes.labels[part]).mean())
        for part in (scenes.val, scenes.test)
    )
    return Result(method, seed, round(test, 3), round(val, 3), round(card.seconds, 1))


def _student_on_worker(path: Path, method: str, seed: int) -> Result:
    folder = RunFolder(path)
    config = folder.read_config()
    with _ONE_AT_A_TIME, open_scenes(read_dataset(folder.split), config, path, unlabelled_paths(config)) as scenes:
        return _student(folder, config, scenes, method, seed)
