"""Variational information distillation (Ahn et al., 2019).

The variances are learned, as in the paper. mdistiller leaves them out of its optimiser.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..network import Outputs
from .base import Targets
from .maps import MapLoss, MapOptions, pooled, precision_of

_FIRST_VARIANCE, _LEAST_VARIANCE = 5.0, 1e-5


class _Gaussian(nn.Module):
    """Predicts a teacher's map from a student's, with a variance for each channel."""

    def __init__(self, student_channels: int, channels: int) -> None:
        super().__init__()
        first, second, third = (nn.Conv2d(n, channels, 1, bias=False) for n in (student_channels, channels, channels))
        self.mean = nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), third)
        self.spread = nn.Parameter(torch.full((channels,), math.log(math.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))))

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        with precision_of(student):
            mean = self.mean(student)
        variance = F.softplus(self.spread) + _LEAST_VARIANCE
        return ((mean - teacher).square().mean((0, 2, 3)) / variance + variance.log()).mean() / 2


class Vid(MapLoss[MapOptions]):
    """The negative log-likelihood of the teacher's maps, summed over the stages."""

    Options = MapOptions

    def __init__(self, options: MapOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.gaussians = nn.ModuleList(
            _Gaussian(student.stages[at].shape[1], teacher.stages[at].shape[1]) for at in self.sides
        )

    def targets(self, teacher: Outputs) -> Targets:
        return {str(at): pooled(teacher.stages[at], side) for at, side in self.sides.items()}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        stages = zip(self.gaussians, self.sides.items(), strict=True)
        return torch.stack(
            [gaussian(pooled(student.stages[at], side), targets[str(at)]) for gaussian, (at, side) in stages]
        ).sum()


LOSS = Vid
