"""A stored result, and the checks against it."""

from __future__ import annotations

from typing import Dict, Iterator

import msgspec
import numpy as np

from ..files import StrPath, read_json
from ..manifest import Latency
from .bounds import Limits
from .images import Images
from .measure import Scored
from .result import Check, Device, GateResult, Runtime, VariantResult
from .rules import allowed_drop, paired_checks, slowdown_check, unpaired_check
from .statistics import Score

FORMAT = 1


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    """One variant in a baseline."""

    accuracy: float
    latency_ms: Latency
    runtime: Runtime
    #: One digit an image, in the gate's order: 1 where the label was right.
    correct: str


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    """The content of a baseline file. It names no files, so it can be committed and used anywhere."""

    format: int
    images: int
    images_fingerprint: str
    device: Device
    variants: Dict[str, Stored]

    def __post_init__(self) -> None:
        if self.images < 1 or not self.variants:
            raise ValueError("it holds no results")
        for name, stored in self.variants.items():
            if len(stored.correct) != self.images or set(stored.correct) - {"0", "1"}:
                raise ValueError(f"{name} does not have one 0 or 1 for each of the {self.images} images")

    def checks(
        self, result: VariantResult, scored: Scored, images: Images, device: Device, limits: Limits, budget: float
    ) -> Iterator[Check]:
        """Judge a variant that ran against its stored self."""
        stored = self.variants.get(result.name)
        if stored is None:
            yield Check("drop against baseline", "skipped", "the baseline does not hold this variant")
            return
        before, allowed = np.array(list(stored.correct)) == "1", allowed_drop(limits, budget)
        if images.fingerprint == self.images_fingerprint:
            yield from paired_checks("baseline", before, scored.correct, images, allowed, limits)
        else:
            scores = Score.of(before), Score.of(scored.correct)
            yield unpaired_check("drop against baseline", "baseline", *scores, allowed)

        if result.runtime is None or result.latency_ms is None:
            return
        then, now = _setting(self.device, stored.runtime), _setting(device, result.runtime)
        if device == self.device and then == now:
            yield slowdown_check(stored.latency_ms.p50, result.latency_ms.p50, limits)
        else:
            yield Check("latency against baseline", "skipped", f"the baseline is from another device: {then}")


def read_baseline(path: StrPath) -> Baseline:
    """Read a file that `--write-baseline` saved."""
    return read_json(path, Baseline, FORMAT, "--baseline takes the file that `cckd check --write-baseline` writes.")


def make_baseline(result: GateResult, scores: dict[str, Scored], images: Images) -> Baseline:
    """Keep what later runs need of the variants that ran and were timed."""
    variants = {
        variant.name: Stored(
            accuracy=variant.accuracy,
            latency_ms=variant.latency_ms,
            runtime=variant.runtime,
            correct="".join(np.where(scores[variant.name].correct, "1", "0")),
        )
        for variant in result.variants
        if variant.accuracy is not None and variant.latency_ms and variant.runtime
    }
    return Baseline(
        format=FORMAT,
        images=result.images,
        images_fingerprint=images.fingerprint,
        device=result.device,
        variants=variants,
    )


def _setting(device: Device, runtime: Runtime) -> str:
    """Describe where a variant ran. The runtime's version is left out: an upgrade that slows it is a regression."""
    return f"{device.profile}, {device.cpu}, {runtime.provider}, {runtime.threads} of {device.cores} cores"
