"""Similarity-preserving distillation (Tung and Mori, 2019)."""

import torch.nn.functional as F
from torch import Tensor

from ..network import Outputs
from ..settings import Amount
from .base import Loss, LossOptions, Targets
from .maps import paired_sides


class SpOptions(LossOptions, frozen=True, kw_only=True):
    weight: Amount = 3000.0


class Sp(Loss[SpOptions]):
    """The mean squared gap between the N x N similarities of the last stage's maps, within one rank's batch."""

    Options = SpOptions

    def __init__(self, options: SpOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.stride = max(paired_sides(student, teacher))
        self.sides = {self.stride: teacher.stages[self.stride].shape[2]}

    def targets(self, teacher: Outputs) -> Targets:
        return {"map": teacher.stages[self.stride]}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        return F.mse_loss(_similarities(student.stages[self.stride]), _similarities(targets["map"]))


def _similarities(stage: Tensor) -> Tensor:
    rows = stage.float().flatten(1)
    return F.normalize(rows @ rows.T)


LOSS = Sp
