"""Distillation by knowledge review (Chen et al., 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..network import Outputs
from ..settings import Count, Whole
from .base import Targets
from .maps import MapLoss, MapOptions, pooled, precision_of


class ReviewOptions(MapOptions, frozen=True, kw_only=True):
    ramp_epochs: Whole = 20
    #: The most channels that the fused maps have.
    channels: Count = 512


def pyramid_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Return the mean squared error at full size and pooled to 4, 2 and 1, each weighing half the one before."""
    gap = student - teacher
    errors = [pooled(gap, side).square().mean() for side in (gap.shape[2], *(n for n in (4, 2, 1) if n < gap.shape[2]))]
    weights = 0.5 ** torch.arange(len(errors), device=gap.device)
    return torch.stack(errors) @ weights / weights.sum()


class _Fusion(nn.Module):
    """Blends one level of the student with all the deeper ones, and predicts the teacher's map from the blend."""

    def __init__(self, student_channels: int, channels: int, teacher_channels: int, deepest: bool) -> None:
        super().__init__()
        self.narrow, self.predict = (
            _convolution(student_channels, channels, 1),
            _convolution(channels, teacher_channels, 3),
        )
        self.attend = None if deepest else nn.Conv2d(2 * channels, 2, 1)

    def forward(self, stage: Tensor, deeper: Tensor) -> tuple[Tensor, Tensor]:
        fused = self.narrow(stage)
        if self.attend:
            deeper = F.interpolate(deeper, fused.shape[2:]).contiguous(memory_format=torch.channels_last)
            own_share, deeper_share = self.attend(torch.cat([fused, deeper], 1)).sigmoid().split(1, 1)
            fused = fused * own_share + deeper * deeper_share
        return self.predict(fused), fused


def _convolution(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    nn.init.kaiming_uniform_(convolution.weight, a=1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ReviewKd(MapLoss[ReviewOptions]):
    """The levels are the embedding, then the stages from deep to shallow. The teacher's are taken before their ReLU."""

    Options = ReviewOptions
    before_relu = True

    def __init__(self, options: ReviewOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        own, wanted = ([level.shape[1] for level in self._levels(each)] for each in (student, teacher))
        self.fusions = nn.ModuleList(
            _Fusion(own[level], min(options.channels, own[0]), wanted[level], not level) for level in range(len(own))
        )

    def targets(self, teacher: Outputs) -> Targets:
        levels = self._levels(teacher._replace(stages=teacher.stages | teacher.before_relu))
        return {str(level): value for level, value in enumerate(levels)}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        levels, losses = self._levels(student), []
        fused = levels[0]
        for level, fusion in enumerate(self.fusions):
            with precision_of(levels[-1]):
                predicted, fused = fusion(levels[level], fused)
            losses.append(pyramid_loss(predicted, targets[str(level)]))
        return torch.stack(losses).sum()

    def _levels(self, outputs: Outputs) -> list[Tensor]:
        stages = [pooled(outputs.stages[at], side) for at, side in reversed(self.sides.items())]
        return [outputs.embedding[..., None, None], *stages]


LOSS = ReviewKd
