"""The process that measures one variant."""

from __future__ import annotations

import pickle
import time
from itertools import cycle
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

from ..backends import Backend
from ..classifier import Classifier
from ..errors import CckdError, UnavailableError
from ..preprocess import ImageSource, Pixels, Preprocess, load_image
from ..results import Runtime, Throughput
from ..sensors.memory import peak_memory_mb
from ..timing import percentiles, time_calls
from .job import JOB_FILE, OUTCOME_FILE, Job, Outcome, Timing

_LEAST_WINDOWS = 6
_LONGEST_WINDOW_S = 30


def main(folder: str, started: float) -> None:
    """Do the job in `folder`, and leave its outcome there. `started` is when this process was asked for."""
    job = pickle.loads(Path(folder, JOB_FILE).read_bytes())
    try:
        outcome = _measure(job, started)
    except CckdError as error:
        outcome = Outcome(status="unavailable" if isinstance(error, UnavailableError) else "failed", reason=str(error))
    Path(folder, OUTCOME_FILE).write_bytes(pickle.dumps(outcome))


def time_model(
    backend: Backend, batch: Pixels, seconds: float, clock: Callable[[], float] = time.perf_counter, **runs: int
) -> Timing:
    """Time the model alone. `runs` holds any counts for `time_calls`."""
    times_ms = time_calls(lambda: backend.run(batch), seconds, clock=clock, **runs)
    end, total_ms = time.monotonic(), sum(times_ms)
    return Timing(
        start=end - total_ms / 1000,
        end=end,
        runs=len(times_ms),
        mean_ms=total_ms / len(times_ms),
        latency_ms=percentiles(times_ms),
    )


def _measure(job: Job, started: float) -> Outcome:
    variant = job.variant
    with Classifier(job.bundle, variant.backend, variant.precision, threads=job.threads, profile=job.profile) as model:
        outcome = Outcome(runtime=Runtime(*model.backend.info), threads=model.threads)
        if job.depth == "open":
            return outcome
        preprocess = model.bundle.manifest.preprocess
        source = job.paths[0] if job.paths else _noise(preprocess)
        _labels(model, [source])
        cold_start_ms = round((time.monotonic() - started) * 1000, 1)
        image = load_image(source, preprocess)

        if job.depth != "label":
            outcome.model = time_model(model.backend, image[None], job.seconds)
        if job.depth == "full":
            outcome.cold_start_ms = cold_start_ms
            if job.paths:
                paths = cycle(job.paths)
                outcome.file_to_label_ms = percentiles(time_calls(lambda: model.predict(next(paths)), job.seconds))
            # Larger batches and scoring take more memory than serving one image at a time does, so they come after.
            outcome.peak_memory_mb = peak_memory_mb()
            outcome.throughput = [_throughput(model.backend, image, size, job) for size in job.batch_sizes]
        if job.paths:
            outcome.labels = _labels(model, job.paths)
        if job.depth == "full" and job.sustained_s:
            count = max(_LEAST_WINDOWS, round(job.sustained_s / _LONGEST_WINDOW_S))
            outcome.sustained = [
                time_model(model.backend, image[None], job.sustained_s / count, least_runs=1, warm_up_runs=0)
                for _ in range(count)
            ]
    return outcome


def _noise(preprocess: Preprocess) -> ImageSource:
    """Make an image with the bands and the type that the model takes."""
    count, dtype = (3, "uint8") if preprocess.bands == "RGB" else preprocess.bands.layout
    return np.random.default_rng(0).integers(0, 256, (preprocess.size, preprocess.size, count)).astype(dtype)


def _labels(model: Classifier, images: Sequence[ImageSource]) -> list[int]:
    logits = model.logits(images)
    broken = int((~np.isfinite(logits).all(axis=1)).sum())
    if broken:
        raise CckdError(f"{model.variant.file} gave NaN or infinite outputs for {broken} of {len(logits)} image(s).")
    return logits.argmax(axis=1).tolist()


def _throughput(backend: Backend, image: Pixels, size: int, job: Job) -> Throughput:
    batch = np.repeat(image[None], size, axis=0)
    timing = time_model(backend, batch, job.seconds / len(job.batch_sizes), least_runs=3, warm_up_runs=2)
    return Throughput(size, round(size * 1000 / timing.mean_ms, 2))
