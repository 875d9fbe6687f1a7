"""The gate's result for people: plain text, and Markdown."""

from __future__ import annotations

import re
from typing import Iterator

from ..table import number, table
from .images import printable
from .result import GateResult, VariantResult
from .statistics import CONFIDENCE

_HEADERS = (
    "variant",
    "result",
    "accuracy %",
    "drop",
    f"{CONFIDENCE:.0%} interval",
    "agreement %",
    "worst class",
    "p50 ms",
    "MB",
)
_TEXT_COLUMNS = (0, 1, 6)
_MOST_FLIPS = 10
# Whatever could start a tag, an entity, a link, a mention, emphasis, code, mathematics or a new cell.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@]|:(?=\S)|(?<=www)\.")


def text_summary(result: GateResult) -> str:
    """Return the report for a terminal. Its last line is the verdict."""
    rows = [[printable(cell) for cell in _row(variant)] for variant in result.variants]
    blocks = [table(_HEADERS, rows, _TEXT_COLUMNS)]
    for title, lines in _sections(result):
        blocks.append("\n".join([f"{printable(title)}:", *(f"  {printable(line)}" for line in lines)]))
    return "\n\n".join([*blocks, _headline(result)])


def markdown_summary(result: GateResult) -> str:
    """Return the report for a CI job's summary page or a pull request."""
    rule = ["---" if column in _TEXT_COLUMNS else "--:" for column in range(len(_HEADERS))]
    rows = [_HEADERS, rule, *([_escape(cell) for cell in _row(variant)] for variant in result.variants)]
    blocks = [f"## {_escape(_headline(result))}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    for title, lines in _sections(result):
        blocks += [f"### {_escape(title)}", "\n".join(f"- {_escape(line)}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def describe_device(result: GateResult) -> str:
    """Name the machine, with the instruction sets that change INT8 results."""
    device = result.device
    return f"{device.profile}: {device.cpu}, {device.cores} core(s), features {' '.join(device.cpu_features) or 'n/a'}"


def describe_runtime(variant: VariantResult) -> Iterator[str]:
    """Say what ran a variant, if anything did."""
    if runtime := variant.runtime:
        yield (
            f"{variant.name}: version {runtime.version}, {runtime.provider}, "
            f"computing in {runtime.precision}, {runtime.threads} thread(s)"
        )


def describe_flips(variant: VariantResult) -> list[str]:
    """List the images whose label changed, those that FP32 had right first."""
    return [f"'{flip.path}' is '{flip.label}': FP32 '{flip.fp32}', now '{flip.variant}'" for flip in variant.flips]


def _headline(result: GateResult) -> str:
    against = f", against {result.reference}" if result.reference else ""
    return f"cckd check {'passed' if result.passed else 'FAILED'} on {result.images:,} images{against}"


def _row(variant: VariantResult) -> list[str]:
    interval = variant.drop_interval
    return [
        variant.name,
        variant.status,
        number(variant.accuracy),
        number(variant.drop),
        f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else "n/a",
        number(variant.agreement),
        f"{variant.worst_class} (drop {number(variant.worst_class_drop, 1)})" if variant.worst_class else "n/a",
        number(variant.latency_ms.p50 if variant.latency_ms else None),
        number(variant.bytes / 1e6),
    ]


def _sections(result: GateResult) -> list[tuple[str, list[str]]]:
    def checks(status: str) -> list[str]:
        return [f"{owner}, {each.name}: {each.message}" for owner, each in result.all_checks() if each.status == status]

    sections = [("Failed", checks("failed")), ("Not run", checks("skipped")), ("Notes", result.notes)]
    for variant in result.variants:
        flips = describe_flips(variant)
        more = [f"and {len(flips) - _MOST_FLIPS} more, which --json lists"] if len(flips) > _MOST_FLIPS else []
        sections.append((f"Flipped in {variant.name}", flips[:_MOST_FLIPS] + more))
    runtimes = [line for variant in result.variants for line in describe_runtime(variant)]
    sections.append(("Ran on", [describe_device(result), *runtimes]))
    return [(title, lines) for title, lines in sections if lines]


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
