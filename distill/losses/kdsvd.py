"""Distillation by singular value decomposition (Lee, Kim and Song, 2018).

The teacher's vectors are signed so that each sums to 0 or more, where mdistiller leaves their signs to the solver.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import Outputs
from ..settings import Count
from .base import Targets
from .maps import MapLoss, MapOptions, pooled

_SPARE_VECTORS = 3
# Squared singular values that are closer than this share of their sum count as tied.
_TIE = 1e-4


class KdsvdOptions(MapOptions, frozen=True, kw_only=True):
    #: How many of the teacher's singular vectors are kept.
    rank: Count = 1


class Kdsvd(MapLoss[KdsvdOptions]):
    """Matches how the leading right singular vectors of each stage, as a (C x H) x W matrix, relate to the next's."""

    Options = KdsvdOptions

    def __init__(self, options: KdsvdOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        if len(self.sides) < 2 or options.rank > min(self.sides.values()):
            raise ValueError("it needs two stages, and maps that are at least `rank` wide")

    def targets(self, teacher: Outputs) -> Targets:
        targets = {}
        for at, side in self.sides.items():
            vectors, values = _singular(pooled(teacher.stages[at], side), self.options.rank)
            targets[f"vectors{at}"] = torch.where(vectors.sum(1, keepdim=True) < 0, -vectors, vectors)
            targets[f"scales{at}"] = F.normalize(values)[:, None]
        return targets

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        own, wanted = [], []
        for at, side in self.sides.items():
            guide, scales = targets[f"vectors{at}"], targets[f"scales{at}"]
            vectors, _ = _singular(pooled(student.stages[at], side), self.options.rank + _SPARE_VECTORS)
            cosines = vectors.detach().mT @ guide
            nearest = cosines.abs().argmax(1, keepdim=True)
            own.append(vectors.take_along_dim(nearest, 2) * cosines.gather(1, nearest).sign() * scales)
            wanted.append(guide * scales)
        gaps = (_relation(*s) - _relation(*t) for s, t in zip(pairwise(own), pairwise(wanted), strict=True))
        return torch.stack([gap.square().sum() for gap in gaps]).sum() / len(labels)


def _relation(earlier: Tensor, later: Tensor) -> Tensor:
    return torch.exp(-(later[:, :, None] - earlier[:, None]).square() / 8)


def _singular(stage: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return N x W x count right singular vectors, and their singular values up to a factor."""
    rows = stage.float().flatten(1, 2)
    gram = rows.mT @ rows
    gram = gram / gram.detach().diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-12)[:, None, None]
    # A NaN would stop the solver. It still reaches the loss below, where the trainer reports it.
    values, vectors = torch.linalg.eigh(gram.detach().nan_to_num())
    # A first-order perturbation, which adds zero, gives the gradient. The solver's own is infinite at a tie.
    gaps = values[:, None] - values[:, :, None]
    vectors = vectors + vectors @ (gaps / (gaps.square() + _TIE**2) * (vectors.mT @ (gram - gram.detach()) @ vectors))
    return vectors.flip(2)[..., :count], values.flip(1)[:, :count].clamp_min(0).sqrt()


LOSS = Kdsvd
