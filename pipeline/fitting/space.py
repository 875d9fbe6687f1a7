"""The candidates of a search: cuts of a few networks, at several input sizes."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from torch import nn

from ...distill.cuts import Cut, stage_count, stages_of
from ...distill.network import create_network
from ...runtime.errors import CckdError
from .trial import Trial

#: Searched beside the recipe's student. It keeps its accuracy in INT8, which the later MobileNets do not.
SECOND_STUDENT = "mobilenetv2_100.ra_in1k"
_SIZES = (64, 96, 128, 160, 192, 224)
# A scene is mostly texture, which the stages up to this stride see. The last stage holds most of the weights.
_CUT_STRIDE = 16


def usual_sizes(image_side: int) -> list[int]:
    """List the input sizes to try on images of this side. Enlarging them adds no detail."""
    return [size for size in _SIZES if size <= max(image_side, _SIZES[0])]


@cache
def cuts_of(student: str) -> dict[str, int]:
    """Return a network and its cuts with their parameters, the most first. One that is already a cut stands alone."""
    body = create_network(student, 2, _SIZES[0]).body
    if Cut.parse(student).base != student or not stages_of(body):
        return {student: _parameters(body)}
    short = tuple(len(stage) for stage in stages_of(body)[: stage_count(body, _CUT_STRIDE)])
    thin = tuple(math.ceil(blocks / 2) for blocks in short)
    by_weights: dict[int, str] = {}
    for blocks, width in (((), 1), ((), 0.75), (short, 1), (short, 0.75), (short, 0.5), (thin, 1), (thin, 0.5)):
        arch = str(Cut(student, blocks, width))
        try:
            network = create_network(arch, 2, _SIZES[0])
        except CckdError:  # Not every kind of block can be narrowed.
            continue
        by_weights.setdefault(_parameters(network), arch)
    return {by_weights[count]: count for count in sorted(by_weights, reverse=True)}


def small_cuts(student: str, max_size_mb: float | None) -> list[str]:
    """List the cuts that could be this small, at one byte a parameter, or else the smallest."""
    cuts = cuts_of(student)
    return [arch for arch, count in cuts.items() if count <= 1e6 * (max_size_mb or math.inf)] or [*cuts][-1:]


def _parameters(network: nn.Module) -> int:
    return sum(each.numel() for each in network.parameters())


def by_promise(trials: Sequence[Trial]) -> list[Trial]:
    """Order trials by a guess at their accuracy. The networks take turns, each from its largest forms down."""
    sizes = sorted({each.image_size for each in trials}, reverse=True)
    archs = list(dict.fromkeys(each.arch for each in trials))
    networks: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda each: archs.index(each.arch) + 2 * sizes.index(each.image_size)):
        networks.setdefault(Cut.parse(trial.arch).base, []).append(trial)
    return [each for turn in zip_longest(*networks.values()) for each in turn if each]
