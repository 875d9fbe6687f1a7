"""`check`: choose the variants, run them, and gather the verdicts."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from ...profiles import Profile
from ..board import resolve_profile
from ..bundle import Bundle
from ..errors import CckdError
from ..files import StrPath, check_outputs, write_atomic, write_json
from ..machine import core_count, cpu_features, cpu_name
from ..manifest import Manifest, Variant
from .baseline import Baseline, make_baseline, read_baseline
from .bounds import Bounds, Limits, flag_limits, load_bounds
from .images import Images
from .junit import junit_xml
from .measure import Scored, compare, measure
from .result import Check, Device, GateResult, VariantResult, verdict
from .rules import allowed_drop, bound_checks, export_checks, paired_checks
from .summary import markdown_summary


def check(
    bundle: Bundle | StrPath,
    data: StrPath,
    *,
    backend: str | None = None,
    precision: str | None = None,
    require: Sequence[str] = (),
    max_drop: float | None = None,
    max_class_drop: float | None = None,
    min_accuracy: float | None = None,
    min_agreement: float | None = None,
    max_latency_ms: float | None = None,
    max_slowdown: float | None = None,
    max_size_mb: float | None = None,
    bounds: Bounds | StrPath | None = None,
    baseline: StrPath | None = None,
    write_baseline: StrPath | None = None,
    junit: StrPath | None = None,
    markdown: StrPath | None = None,
    json: StrPath | None = None,
    threads: int | None = None,
    profile: Profile | StrPath | None = None,
) -> GateResult:
    """Run a bundle's variants on the held-out part of `data`, and judge each against FP32 and the bounds.

    A stated bound is held against the observed figure. With none, the drop may pass the manifest's budget by as
    much as sampling noise explains. A failed check does not raise: read `passed` in the result.

    Args:
        bundle: A bundle, or the run folder that holds it.
        data: Class folders, split folders or a CSV file.
        backend, precision: Judge only these variants. Those of a named backend must be able to run here.
        require: More variants that must be able to run here, each a backend or "backend/precision".
        max_drop, max_class_drop: Percentage points that may be lost against FP32 and against the baseline.
        min_accuracy, min_agreement: Percentages. `min_accuracy` replaces the comparison with export's score.
        max_latency_ms, max_slowdown: The median at batch 1, and the percent that it may exceed the baseline's.
        max_size_mb: The size of a variant's files.
        bounds: A TOML file of those bounds. The arguments above take precedence.
        baseline: A stored result to compare with.
        write_baseline: Where to store this result, if it passes.
        junit, markdown, json: Where to write reports.
        threads, profile: As for `Classifier`.

    Raises:
        CckdError: The gate could not run: bad arguments, bad data, or no readable manifest.
    """
    flags = flag_limits(
        max_drop=max_drop,
        max_class_drop=max_class_drop,
        min_accuracy=min_accuracy,
        min_agreement=min_agreement,
        max_latency_ms=max_latency_ms,
        max_slowdown=max_slowdown,
        max_size_mb=max_size_mb,
    )
    bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
    inputs = [data, bounds, profile, *bundle.files()]
    check_outputs([write_baseline], inputs)
    check_outputs([junit, markdown, json], [*inputs, baseline, write_baseline])
    bounds = load_bounds(bounds)
    manifest, board = bundle.manifest, resolve_profile(profile)
    chosen = bundle.variants(backend, precision)
    required = [variant for name in require for variant in bundle.variants(*name.split("/", 1))]
    required += chosen if backend else []
    limits = {v.name: bounds.limits(v.name, flags) for v in manifest.variants if v in chosen or v in required}
    stored = None if baseline is None else read_baseline(baseline)
    if stored is None and write_baseline is None and any(each.max_slowdown is not None for each in limits.values()):
        raise CckdError("max_slowdown needs a baseline to compare with. Give --baseline FILE.")
    images = Images(data, manifest, threads)
    device = Device(profile=board.name, cpu=cpu_name(), cpu_features=cpu_features(), cores=core_count())

    results: dict[str, VariantResult] = {}
    scores: dict[str, Scored] = {}
    reference = None
    for variant in sorted(manifest.variants, key=lambda v: (v.precision != "fp32", v.backend != "onnxruntime")):
        name, may_be_reference = variant.name, reference is None and variant.precision == "fp32"
        if name in limits or may_be_reference:
            timed = bool(stored or write_baseline) or limits.get(name, Limits()).max_latency_ms is not None
            results[name], scored = measure(
                bundle, variant, images, board, threads=threads, timed=timed, required=variant in required
            )
            if scored:
                scores[name] = scored
                reference = name if may_be_reference else reference

    notes = list(_notes(manifest, images, bounds, stored))
    doubts: list[_Doubt] = []
    for variant in manifest.variants:
        name = variant.name
        if name not in results:
            continue
        found, own = results[name], limits.get(name, Limits())
        if reference and name in scores and name != reference:
            doubts += _judge_drop(variant, found, scores[name], scores[reference], images, own, manifest.budget)
        stated_accuracy = bounds.limits(name, flags).min_accuracy is not None
        if name == reference and manifest.reference and manifest.reference.images and not stated_accuracy:
            found.checks += export_checks(manifest.reference, scores[name].correct, images)
        found.checks += bound_checks(found, own)
        if stored and name in scores:
            found.checks += stored.checks(found, scores[name], images, device, own, manifest.budget)
    if doubts:
        notes.append(_too_few(len(images.paths), doubts))

    checks = list(_coverage_checks(manifest, [v.name for v in chosen], scores, reference))
    if stored:
        checks += _baseline_coverage(stored, manifest, scores)
    result = GateResult(
        passed=False,
        images=len(images.paths),
        device=device,
        reference=reference,
        variants=list(results.values()),
        checks=checks,
        notes=notes,
    )
    result.passed = all(each.status != "failed" for _, each in result.all_checks())

    if write_baseline and result.passed:
        write_json(write_baseline, make_baseline(result, scores, images))
    elif write_baseline:
        result.notes.append("The baseline was not written, because the gate failed.")
    if junit:
        write_atomic(junit, junit_xml(result))
    if markdown:
        write_atomic(markdown, markdown_summary(result))
    if json:
        write_json(json, result)
    return result


class _Doubt(NamedTuple):
    """A variant that passed on too few images to show its allowed drop."""

    variant: str
    allowed: float
    possible: float
    images_needed: int


def _judge_drop(
    variant: Variant, found: VariantResult, scored: Scored, fp32: Scored, images: Images, limits: Limits, budget: float
) -> list[_Doubt]:
    """Add a variant's figures and checks against FP32 to `found`. Return a doubt if the images are too few to tell."""
    pair = compare(found, scored, fp32, images)
    allowed = allowed_drop(limits, budget, variant.within_budget)
    found.checks += paired_checks("FP32", fp32.correct, scored.correct, images, allowed, limits)
    low, high = pair.interval()
    if found.status == "failed" or not 0 < allowed.points < min(high, (high - low) / 2):
        return []
    return [_Doubt(variant.name, allowed.points, high, pair.images_to_see(allowed.points))]


def _too_few(images: int, doubts: list[_Doubt]) -> str:
    worst = max(doubts, key=lambda each: each.possible)
    return (
        f"{images:,} images are too few to see a drop of {worst.allowed:g} points: that of {worst.variant} may be up "
        f"to {worst.possible:.2f}. About {max(each.images_needed for each in doubts):,} would do for every variant."
    )


def _notes(manifest: Manifest, images: Images, bounds: Bounds, stored: Baseline | None) -> Iterator[str]:
    if not images.is_test_part:
        yield (
            "The data has no test part, so every image was scored. If the model was trained on any of them, "
            "give its run's split.csv as the data."
        )
    for name in sorted(bounds.variants.keys() - {variant.name for variant in manifest.variants}):
        yield f"The bundle has no {name}, so its bounds were not used."
    absent = [name for name in manifest.classes if name not in images.members]
    if absent:
        yield f"These classes have no images, so their accuracy is n/a: {', '.join(absent)}."
    for variant in manifest.variants:
        if not variant.within_budget:
            standing = (
                "but a search or a setting made it the default" if variant.preferred else "so it is never the default"
            )
            yield f"{variant.name}: export found it over budget, {standing}."
    if stored and stored.images_fingerprint != images.fingerprint:
        yield (
            f"The images differ from the baseline's ({len(images.paths):,} now, {stored.images:,} then), so only "
            "total accuracy is compared with it, which is less sensitive. Write the baseline again."
        )


def _coverage_checks(
    manifest: Manifest, chosen: list[str], scores: dict[str, Scored], reference: str | None
) -> Iterator[Check]:
    """Fail what was never put to the test."""
    ran = sum(name in scores for name in chosen)
    yield verdict("variants run", not ran, f"{ran} of {len(chosen)} variant(s) ran")
    if reference:
        yield verdict("FP32 reference", False, reference)
    else:
        held = any(variant.precision == "fp32" for variant in manifest.variants)
        cause = "no FP32 variant ran here" if held else "the bundle has no FP32 variant"
        yield verdict("FP32 reference", True, f"{cause}, so the drop was not checked")


def _baseline_coverage(stored: Baseline, manifest: Manifest, scores: dict[str, Scored]) -> Iterator[Check]:
    held = {variant.name for variant in manifest.variants}
    gone = [name for name in stored.variants if name not in held]
    compared = sum(name in scores for name in stored.variants)
    message = f"the bundle no longer holds {', '.join(gone)}" if gone else f"{compared} variant(s) compared"
    yield verdict("baseline", bool(gone) or not compared, message)
