"""Neuron selectivity transfer (Huang and Wang, 2017) on every stage: the CCKD paper's "NST_all"."""

import torch
from torch import Tensor

from ..network import Outputs
from ..settings import Amount
from .base import Targets
from .kernel import as_target, image_distances, unit_channels
from .maps import MapLoss, MapOptions, pooled


class NstOptions(MapOptions, frozen=True, kw_only=True):
    weight: Amount = 50.0


class NstAll(MapLoss[NstOptions]):
    """The squared MMD between each image's two sets of unit channels: a mean over images, and a sum over stages."""

    Options = NstOptions

    def targets(self, teacher: Outputs) -> Targets:
        return {key: value for at in self.sides for key, value in as_target(self._units(teacher, at), at).items()}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        return torch.stack([image_distances(self._units(student, at), targets, at).mean() for at in self.sides]).sum()

    def _units(self, outputs: Outputs, stride: int) -> Tensor:
        return unit_channels(pooled(outputs.stages[stride], self.sides[stride]))


LOSS = NstAll
