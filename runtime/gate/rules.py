"""The verdicts. A bound that the user states is strict; only a default allows for sampling noise."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..manifest import Reference
from .bounds import Limits
from .images import Images
from .result import Check, VariantResult, verdict
from .statistics import CONFIDENCE, Correct, Interval, Paired, Score, binomial_tail, unpaired_interval

# A drop this far past its bound fails however wide the interval is, unless one or two images make it.
_GROSS_POINTS = 5
_GROSS_IMAGES = 3
# Quantization's errors gather in the hard classes, so one class may lose this much more than the whole.
_CLASS_POINTS = 5
# What other images of the same kind may cost against export's validation images: in all, and in one class.
_SHIFT_POINTS = 5
_CLASS_SHIFT_POINTS = 20
# Two timings of one file differ this much on a shared machine.
_SLOWDOWN_PERCENT = 50
_JITTER_MS = 0.1


class Allowed(NamedTuple):
    """The points of accuracy that may be lost, and whether they are held against the observed figure."""

    points: float
    strict: bool

    def __str__(self) -> str:
        return f"allowed {self.points:g}" + ("" if self.strict else " beyond sampling noise")


def allowed_drop(limits: Limits, budget: float, within_budget: bool = True) -> Allowed:
    """Return the stated bound, or else the budget. What export already found over budget gets no benefit of doubt."""
    return Allowed(budget, not within_budget) if limits.max_drop is None else Allowed(limits.max_drop, True)


def allowed_class_drop(limits: Limits, overall: Allowed) -> Allowed:
    """Return the stated bound on one class, or else one a little wider than that on the whole."""
    stated = limits.max_class_drop
    return Allowed(overall.points + _CLASS_POINTS, False) if stated is None else Allowed(stated, True)


def drop_fails(pair: Paired, allowed: Allowed) -> bool:
    """Tell whether a model lost too much over all the images."""
    if pair.drop <= allowed.points:
        return False
    gross = pair.drop > allowed.points + _GROSS_POINTS and pair.net_lost >= min(_GROSS_IMAGES, pair.images)
    return allowed.strict or gross or pair.interval().low > allowed.points


def class_fails(before: Correct, after: Correct, allowed: Allowed, classes: int) -> bool:
    """Tell whether a model lost too much on the images of one class, out of `classes` that each get this test."""
    pair = Paired.of(before, after)
    if pair.drop <= allowed.points:
        return False
    if allowed.strict or (not after.any() and pair.lost >= _GROSS_IMAGES):
        return True
    return binomial_tail(pair.net_lost, pair.images, allowed.points / 100) < (1 - CONFIDENCE) / classes


def paired_checks(
    other: str, before: Correct, after: Correct, images: Images, allowed: Allowed, limits: Limits
) -> Iterator[Check]:
    """Judge a variant against `other` on the same images: over all of them, then class by class."""
    pair = Paired.of(before, after)
    scores = _scores(Score.of(before), Score.of(after), other)
    yield verdict(
        f"drop against {other}", drop_fails(pair, allowed), f"{scores} {_interval(pair.interval())}; {allowed}"
    )

    per_class = allowed_class_drop(limits, allowed)
    members = images.members
    failed = [name for name, at in members.items() if class_fails(before[at], after[at], per_class, len(members))]
    worst = max(failed or members, key=lambda name: Paired.of(before[members[name]], after[members[name]]).drop)
    scores = _scores(Score.of(before[members[worst]]), Score.of(after[members[worst]]), other)
    yield verdict(
        f"class drop against {other}",
        bool(failed),
        f"'{worst}' ({len(members[worst])} images): {scores}; {per_class}{_more_classes(len(failed) - 1)}",
    )


def unpaired_check(name: str, other: str, before: Score, after: Score, allowed: Allowed) -> Check:
    """Judge a score against one that `other` got on different images."""
    interval = unpaired_interval(before, after)
    figure = round(before.accuracy - after.accuracy, 9) if allowed.strict else interval.low
    return verdict(name, figure > allowed.points, f"{_scores(before, after, other)} {_interval(interval)}; {allowed}")


def export_checks(recorded: Reference, correct: Correct, images: Images) -> Iterator[Check]:
    """Judge FP32 against the source model's validation score, which shows a fault that all the variants share."""
    before, allowed = Score(recorded.accuracy, recorded.images), Allowed(_SHIFT_POINTS, False)
    yield unpaired_check("accuracy against export", "export", before, Score.of(correct), allowed)

    scores = {
        name: (Score(then.accuracy, then.images), Score.of(correct[images.members[name]]))
        for name, then in recorded.per_class.items()
        if then.images and name in images.members
    }
    if scores:
        worst = max(scores, key=lambda name: unpaired_interval(*scores[name]).low)
        allowed = Allowed(_CLASS_SHIFT_POINTS, False)
        found = unpaired_check("class accuracy against export", "export", *scores[worst], allowed)
        yield Check(found.name, found.status, f"'{worst}': {found.message}")


def bound_checks(variant: VariantResult, limits: Limits) -> Iterator[Check]:
    """Judge a variant's own figures against the bounds that are stated."""
    latency_ms = variant.latency_ms.p50 if variant.latency_ms else None
    for name, figure, unit, least, most in (
        ("accuracy", variant.accuracy, "%", limits.min_accuracy, None),
        ("agreement", variant.agreement, "%", limits.min_agreement, None),
        ("latency", latency_ms, " ms", None, limits.max_latency_ms),
        ("size", variant.bytes / 1e6, " MB", None, limits.max_size_mb),
    ):
        if figure is not None and least is not None:
            yield verdict(name, figure < least, f"{figure:.6g}{unit}; at least {least:g}{unit} is required")
        if figure is not None and most is not None:
            yield verdict(name, figure > most, f"{figure:.6g}{unit}; at most {most:g}{unit} is allowed")


def slowdown_check(before_ms: float, after_ms: float, limits: Limits) -> Check:
    """Judge a median latency against the baseline's from the same device."""
    stated = limits.max_slowdown
    percent, jitter_ms = (_SLOWDOWN_PERCENT, _JITTER_MS) if stated is None else (stated, 0)
    return verdict(
        "latency against baseline",
        after_ms > before_ms * (1 + percent / 100) + jitter_ms,
        f"{after_ms:.3f} ms, baseline {before_ms:.3f} ms; allowed {percent:g}% slower",
    )


def _scores(before: Score, after: Score, other: str) -> str:
    drop = before.accuracy - after.accuracy
    return f"{after.accuracy:.2f}%, {other} {before.accuracy:.2f}%: a drop of {drop:.2f} points"


def _interval(interval: Interval) -> str:
    return f"({CONFIDENCE:.0%} interval {interval.low:.2f} to {interval.high:.2f})"


def _more_classes(count: int) -> str:
    return f"; {count} more class(es) failed" if count > 0 else ""
