"""Running one variant, and setting its labels beside FP32's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...profiles import Profile
from ..bundle import Bundle
from ..classifier import Classifier
from ..errors import CckdError, UnavailableError
from ..manifest import Latency, Variant
from ..preprocess import load_image
from ..timing import percentiles, time_calls
from .images import Images
from .result import Check, Flip, Runtime, VariantResult, verdict
from .statistics import Correct, Paired, Score

_TIMING_ROUNDS = 3
_ROUND_SECONDS = 0.2


class Scored(NamedTuple):
    """A variant's answer for each image, and whether it is right."""

    labels: NDArray[np.intp]
    correct: Correct


def measure(
    bundle: Bundle,
    variant: Variant,
    images: Images,
    profile: Profile,
    *,
    threads: int | None,
    timed: bool,
    required: bool,
) -> tuple[VariantResult, Scored | None]:
    """Run a variant on every image. Whatever goes wrong with it is a check in the result, not an exception."""
    result = VariantResult(name=variant.name, bytes=variant.bytes)
    try:
        with Classifier(bundle, variant.backend, variant.precision, threads=threads, profile=profile) as classifier:
            result.bytes = sum((bundle.folder / name).stat().st_size for name in variant.sha256)
            info = classifier.backend.info
            result.runtime = Runtime(
                version=info.version, provider=info.provider, precision=info.precision, threads=classifier.threads
            )
            logits = classifier.logits(images.paths)
            broken = int((~np.isfinite(logits)).any(axis=1).sum())
            if broken:
                raise CckdError(f"{variant.file} gave NaN or infinite outputs for {broken} of {len(logits)} images.")
            if timed:
                result.latency_ms = _latency(classifier, images)
    except Exception as error:  # The runtimes' errors share no narrower base, and one variant must not end the rest.
        result.not_run = str(error) or type(error).__name__
        excused = isinstance(error, UnavailableError) and not required
        result.checks.append(Check("runs", "skipped" if excused else "failed", result.not_run))
        return result, None

    labels = logits.argmax(axis=1)
    correct = labels == images.labels
    result.accuracy = Score.of(correct).accuracy
    result.class_accuracy = {
        name: Score.of(correct[images.members[name]]).accuracy if name in images.members else None
        for name in images.classes
    }
    result.checks.append(verdict("runs", False, f"{len(labels)} images, {result.accuracy:.2f}% right"))
    return result, Scored(labels, correct)


def compare(result: VariantResult, scored: Scored, fp32: Scored, images: Images) -> Paired:
    """Fill in a variant's figures against FP32."""
    pair = Paired.of(fp32.correct, scored.correct)
    result.drop, result.drop_interval = pair.drop, pair.interval()
    result.agreement = Score.of(scored.labels == fp32.labels).accuracy
    drops = {name: Paired.of(fp32.correct[at], scored.correct[at]).drop for name, at in images.members.items()}
    worst = max(drops, key=drops.__getitem__)
    if drops[worst] > 0:
        result.worst_class, result.worst_class_drop = worst, drops[worst]
    flips = [
        Flip(
            path=images.names[at],
            label=images.classes[images.labels[at]],
            fp32=images.classes[fp32.labels[at]],
            variant=images.classes[scored.labels[at]],
        )
        for at in np.flatnonzero(scored.labels != fp32.labels)
    ]
    result.flips = sorted(flips, key=lambda flip: (flip.fp32 != flip.label, flip.path))
    return pair


def _latency(classifier: Classifier, images: Images) -> Latency:
    """Time the model alone. Other work on the machine only ever adds time, so the best round counts."""
    batch = load_image(images.paths[0], classifier.bundle.manifest.preprocess)[None]
    model = classifier.backend
    rounds = [percentiles(time_calls(lambda: model.run(batch), _ROUND_SECONDS)) for _ in range(_TIMING_ROUNDS)]
    return min(rounds, key=lambda latency: latency.p50)
