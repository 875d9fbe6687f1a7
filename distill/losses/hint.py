"""Hints (Romero et al., 2015): the student predicts the teacher's deep maps, position by position."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..network import Outputs
from ..settings import Amount
from .base import Targets
from .maps import MapLoss, MapOptions, pooled


class HintOptions(MapOptions, frozen=True, kw_only=True):
    weight: Amount = 10.0
    strides: tuple[int, ...] = (16, 32)


class Hint(MapLoss[HintOptions]):
    """The mean squared error through a linear adapter, summed over the stages.

    Unlike the paper's, both networks' vectors are standardised at each position, so that one weight suits any pair.
    MobileNetV2's maps are 25 times as large as ResNet-18's.
    """

    Options = HintOptions

    def __init__(self, options: HintOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.adapters = nn.ModuleList(
            nn.Linear(student.stages[at].shape[1], teacher.stages[at].shape[1]) for at in self.sides
        )

    def targets(self, teacher: Outputs) -> Targets:
        return {str(at): self._vectors(teacher, at) for at in self.sides}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        stages = zip(self.adapters, self.sides, strict=True)
        return torch.stack(
            [F.mse_loss(adapt(self._vectors(student, at)), targets[str(at)]) for adapt, at in stages]
        ).sum()

    def _vectors(self, outputs: Outputs, stride: int) -> Tensor:
        vectors = pooled(outputs.stages[stride], self.sides[stride]).float().permute(0, 2, 3, 1)
        return F.layer_norm(vectors, vectors.shape[-1:])


LOSS = Hint
