"""Knowledge distillation on softened logits (Hinton, Vinyals and Dean, 2015)."""

from typing import Annotated

import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor

from ..network import Outputs
from .base import Loss, LossOptions, Targets


def kd_loss(student_logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Return T^2 x KL(teacher || student) of N x classes logits divided by T, averaged over the batch."""
    student, teacher = (F.log_softmax(logits.float() / temperature, 1) for logits in (student_logits, teacher_logits))
    return F.kl_div(student, teacher, reduction="batchmean", log_target=True) * temperature**2


class KdOptions(LossOptions, frozen=True, kw_only=True):
    temperature: Annotated[float, Meta(gt=0)] = 4.0


class Kd(Loss[KdOptions]):
    """The method `kd`."""

    Options = KdOptions

    def targets(self, teacher: Outputs) -> Targets:
        return {"logits": teacher.logits}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        return kd_loss(student.logits, targets["logits"], self.options.temperature)


LOSS = Kd
