"""Choosing the variants of a bundle that a board can run."""

import logging

import msgspec

from ...profiles import Profile
from ...runtime.board import resolve_profile
from ...runtime.bundle import Bundle, ranked
from ...runtime.errors import CckdError, listing
from ...runtime.manifest import Choice, Manifest, Variant
from .target import Target

log = logging.getLogger(__name__)

# Its limits are those of JetPack 4 on any board.
_JETPACK_4_PROFILE = "jetson-nano"


def board_manifest(bundle: Bundle, profile: Profile, target: Target, profile_argument: str) -> Manifest:
    """Return the manifest with only the board's variants, and the best of those as its default."""
    manifest = bundle.manifest
    held = {variant.name: variant for variant in manifest.variants}
    limits, wanted = profile, profile.variants
    if not target.runs_cckd:
        limits = resolve_profile(profile_argument := _JETPACK_4_PROFILE)
        wanted = [name for name in wanted if name in limits.variants and name.startswith("tensorrt/")]
    fix = f"cckd export RUN --profile {profile_argument}"

    kept = [held[name] for name in wanted if name in held]
    if not kept:
        raise CckdError(
            f"{bundle.folder} holds {', '.join(held)}, and {profile.name} runs {', '.join(wanted)}. Run: {fix}"
        )
    sound = ranked(kept, profile, manifest.timed_on)
    if not sound:
        names = ", ".join(variant.name for variant in kept)
        raise CckdError(f"Every variant for {profile.name} is over the accuracy budget ({names}). Run: {fix}")
    if absent := [name for name in wanted if name not in held]:
        log.warning(
            "The bundle has no %s, which %s could run. To make a bundle for it: %s --out BUNDLE",
            *(", ".join(absent), profile.name, fix),
        )

    # The gate on the board needs an FP32 to compare with.
    if target.runs_cckd and "onnxruntime/fp32" in held and all(variant.precision != "fp32" for variant in kept):
        kept.append(held["onnxruntime/fp32"])
    if problems := [problem for variant in kept for problem in _misfits(variant, limits)]:
        raise CckdError(f"{listing(f'{profile.name} cannot take these graphs', problems)}\nRun: {fix}")
    return msgspec.structs.replace(manifest, variants=kept, default=Choice(sound[0].backend, sound[0].precision))


def _misfits(variant: Variant, limits: Profile) -> list[str]:
    problems = [
        f"{variant.file} has {what} {found}, and the most is {most}"
        for what, found, most in (
            ("opset", variant.opset, limits.opset),
            ("IR version", variant.ir_version, limits.ir_version),
        )
        if found is not None and found > most
    ]
    if variant.backend == "tensorrt" and variant.input_dtype not in (None, "float32", limits.tensorrt_input):
        problems.append(f"{variant.file} has {variant.input_dtype} input, and {limits.tensorrt_input} is needed")
    return problems
