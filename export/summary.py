"""What an export found, as a table for people."""

from ..runtime.bundle import Bundle
from ..runtime.manifest import Variant
from ..runtime.table import number, table


def format_manifest(bundle: Bundle) -> str:
    """Lay out each variant's size, its score on the validation images and its latency at export."""
    manifest = bundle.manifest
    default = f"{manifest.default.backend}/{manifest.default.precision}"
    rows = [
        [
            each.name,
            number(each.bytes / 1e6),
            number(each.validation.drop if each.validation else None),
            number(each.validation.agreement if each.validation else None),
            number(each.latency_ms.p50 if each.latency_ms else None),
            _note(each, default),
        ]
        for each in manifest.variants
    ]
    lines = [table(("Model", "Size MB", "Drop", "Agreement %", "p50 ms", "Note"), rows, (0, 5)), ""]
    if reference := manifest.reference:
        lines.append(f"The source model scores {reference.accuracy:.2f}% on {reference.images} validation images.")
    lines.append(f"Drop and agreement are against it; FP32 files match its logits. Wrote {bundle.folder}.")
    return "\n".join(lines)


def _note(variant: Variant, default: str) -> str:
    notes = ["default"] if variant.name == default else []
    if not variant.within_budget:
        notes.append("over budget")
    if variant.repair and variant.repair.rung != "plain":
        notes.append(f"repaired: {variant.repair.rung}")
    if variant.validation and variant.validation.measured_in != variant.backend:
        notes.append(f"scored in {variant.validation.measured_in}")
    return ", ".join(notes)
