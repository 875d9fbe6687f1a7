"""Relational knowledge distillation (Park et al., 2019)."""

import torch.nn.functional as F
from torch import Tensor

from ..network import Outputs
from ..settings import Amount
from .base import Loss, LossOptions, Targets

_TINY = 1e-12


class RkdOptions(LossOptions, frozen=True, kw_only=True):
    distance_weight: Amount = 25.0
    angle_weight: Amount = 50.0


class Rkd(Loss[RkdOptions]):
    """Matches the distances between pairs of embeddings and the angles within triples, in one rank's batch."""

    Options = RkdOptions

    def targets(self, teacher: Outputs) -> Targets:
        return {"embedding": teacher.embedding}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        own, wanted = _relations(student.embedding), _relations(targets["embedding"])
        distances, angles = map(F.smooth_l1_loss, own, wanted, strict=True)
        return self.options.distance_weight * distances + self.options.angle_weight * angles


def _relations(embedding: Tensor) -> tuple[Tensor, Tensor]:
    """Return N x N distances over their mean, and N x N x N cosines. Equal embeddings have no angle between them."""
    gaps = embedding.float() - embedding.float()[:, None]
    squares = gaps.square().sum(2)
    apart, lengths = squares > _TINY, squares.clamp_min(_TINY).sqrt()
    distances, directions = lengths * apart, gaps * (apart / lengths)[..., None]
    mean = distances.sum() / max(len(gaps) * (len(gaps) - 1), 1)
    return distances / mean.clamp_min(_TINY), directions @ directions.mT


LOSS = Rkd
