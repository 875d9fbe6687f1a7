"""The benchmark of a whole bundle."""

from __future__ import annotations

import logging
import math
import os
from contextlib import nullcontext
from typing import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ...profiles import Profile
from ..backends import BACKENDS, backend_class
from ..board import resolve_profile
from ..bundle import Bundle
from ..dataset import class_indices, held_out, read_dataset
from ..device import describe_device
from ..errors import CckdError
from ..files import StrPath
from ..machine import core_count
from ..preprocess import check_images
from ..results import STUDENT, Benchmark, VariantResult
from ..sensors import Monitor, open_sensors
from .figures import measured_result, with_scores, with_speedups
from .job import Job, Outcome
from .process import run_job

log = logging.getLogger(__name__)

_SECONDS = 3.0
_QUICK_SECONDS = 0.5
_SPARE_S = 600
_SPARE_PER_IMAGE_S = 1
_ENGINE_BUILD_S = 3600


def benchmark(
    bundle: Bundle | StrPath,
    data: StrPath | None = None,
    *,
    backend: str | None = None,
    precision: str | None = None,
    profile: Profile | StrPath | None = None,
    threads: int | None = None,
    seconds: float | None = None,
    batch_sizes: Sequence[int] = (1, 8, 32),
    sustained_minutes: float | None = None,
    quick: bool = False,
    reference_labels: ArrayLike | None = None,
    timeout: float | None = None,
) -> Benchmark:
    """Measure each variant of a bundle on this machine, in a process of its own.

    A variant that cannot run raises nothing: it has a `not_run` reason, and `problems` lists those that matter.

    Args:
        bundle: A bundle, or the run folder that holds it.
        data: Labelled images. Their test part is scored, or all if there is none. Without them there is no
            accuracy, agreement or time from file to label.
        backend, precision: Narrow the variants.
        profile: A profile's name or file; by default the board is detected.
        threads: How many cores to use; by default the profile's number, or all.
        seconds: The length of each timing; by default 3, or 0.5 if `quick`.
        batch_sizes: Where to measure throughput.
        sustained_minutes: Also run each variant this long without a pause, to show throttling.
        quick: Measure only accuracy, agreement and the model's latency.
        reference_labels: The PyTorch student's class index for each held-out image, in the order of `data`.
            Without it, agreement is with the bundle's first FP32 variant that runs here.
        timeout: Seconds after which a variant's process counts as hung. By default, ten minutes and a second an
            image more than its timings take.

    Raises:
        CckdError: The bundle, the data or an argument is unusable. This comes before any variant runs.
    """
    if seconds is None:
        seconds = _QUICK_SECONDS if quick else _SECONDS
    amounts = {"seconds": seconds, "threads": threads, "sustained minutes": sustained_minutes, "timeout": timeout}
    for name, amount in (*amounts.items(), *(("batch sizes", size) for size in batch_sizes)):
        if amount is not None and not 0 < amount < math.inf:
            raise CckdError(f"The {name} must be above 0 and finite, not {amount}.")
    if quick and sustained_minutes:
        raise CckdError("A quick benchmark has no sustained run. Ask for one or the other.")
    bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
    manifest, variants, board = bundle.manifest, bundle.variants(backend, precision), resolve_profile(profile)
    samples = [] if data is None else held_out(read_dataset(data))
    truth, paths = class_indices(samples, manifest.classes), [sample.path for sample in samples]
    if reference_labels is not None:
        _check_reference(reference_labels, len(paths), len(manifest.classes))
    check_images(paths, manifest.preprocess, core_count())

    job = Job(
        bundle=os.path.abspath(bundle.folder),
        variant=variants[0],
        profile=board,
        threads=threads,
        depth="quick" if quick else "full",
        paths=paths,
        seconds=seconds,
        batch_sizes=tuple(batch_sizes),
        sustained_s=60 * (sustained_minutes or 0),
    )
    device = describe_device(board)
    monitor = None if quick else Monitor(open_sensors(board))
    outcomes = {}
    with monitor or nullcontext():
        idle = monitor.watch(min(seconds, _SECONDS)) if monitor else None
        for position, variant in enumerate(variants, start=1):
            log.info("Measuring %s (%d of %d)", variant.name, position, len(variants))
            outcomes[variant.name] = _run(replace(job, variant=variant), timeout)

    reference: str | None = STUDENT
    if reference_labels is None:
        reference, reference_labels = _fp32_reference(bundle, job, outcomes, timeout)
    results = []
    for variant in variants:
        outcome = outcomes[variant.name]
        result = measured_result(variant, outcome, monitor)
        results.append(with_scores(result, outcome.labels, truth, reference_labels, manifest.classes))
    return Benchmark(
        arch=manifest.arch,
        image_size=manifest.preprocess.size,
        source_sha256=manifest.source_sha256,
        device=device,
        images=len(paths),
        reference=reference,
        idle=idle,
        variants=with_speedups(results),
        problems=_problems(results, backend),
    )


def _check_reference(labels: ArrayLike, images: int, classes: int) -> None:
    given = np.asarray(labels)
    if given.shape != (images,) or not np.isin(given, np.arange(classes)).all():
        raise CckdError(f"reference_labels must hold a class index below {classes} for each of {images} images.")


def _run(job: Job, timeout: float | None) -> Outcome:
    if job.variant.backend in BACKENDS:
        kind = backend_class(job.variant.backend)
        if kind.accelerated and kind.installed():
            # The first opening builds an engine, whose time and memory are not those of a cold start.
            log.info("Preparing %s; a first build can take minutes", job.variant.name)
            opened = run_job(replace(job, depth="open", paths=[]), timeout or _ENGINE_BUILD_S)
            if opened.status != "ok":
                return opened
    planned_s = 3 * job.seconds + job.sustained_s
    return run_job(job, timeout or planned_s + _SPARE_S + _SPARE_PER_IMAGE_S * len(job.paths))


def _fp32_reference(
    bundle: Bundle, job: Job, outcomes: dict[str, Outcome], timeout: float | None
) -> tuple[str | None, list[int] | None]:
    """Return the name and labels of the first FP32 variant that runs, even one that the user did not ask to time."""
    if any(outcome.labels for outcome in outcomes.values()):
        for variant in bundle.manifest.variants:
            if variant.precision == "fp32":
                outcome = outcomes.get(variant.name) or _run(replace(job, variant=variant, depth="label"), timeout)
                if outcome.labels:
                    return variant.name, outcome.labels
                if outcome.status == "failed":
                    log.warning("%s cannot be the reference for agreement: %s", variant.name, outcome.reason)
    return None, None


def _problems(results: Sequence[VariantResult], backend: str | None) -> list[str]:
    problems = [f"{each.name} failed: {each.not_run}" for each in results if each.status == "failed"]
    if all(each.status == "unavailable" for each in results):
        subject = f"{backend} cannot run" if backend else "No variant can run"
        problems.append(f"{subject} on this machine. `cckd doctor` tells what to install.")
    return problems
