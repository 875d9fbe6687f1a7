"""Decoupled knowledge distillation (Zhao et al., 2022)."""

import torch
from torch import Tensor

from ..network import Outputs
from ..settings import Amount, Whole
from .base import Loss, Targets
from .kd import KdOptions, kd_loss


class DkdOptions(KdOptions, frozen=True, kw_only=True):
    ramp_epochs: Whole = 20
    #: The weight of the true class against all the others.
    alpha: Amount = 1.0
    #: The weight of the other classes among themselves. With two classes that term is 0.
    beta: Amount = 8.0


class Dkd(Loss[DkdOptions]):
    """KD in two parts, which are weighed apart."""

    Options = DkdOptions

    def targets(self, teacher: Outputs) -> Targets:
        return {"logits": teacher.logits}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        options = self.options
        pairs = zip(self._split(student.logits, labels), self._split(targets["logits"], labels), strict=True)
        binary, others = (kd_loss(own, wanted, options.temperature) for own, wanted in pairs)
        return options.alpha * binary + options.beta * others

    def _split(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of (the true class, any other), and those of the other classes."""
        logits, temperature = logits.float(), self.options.temperature
        places = torch.arange(logits.shape[1] - 1, device=logits.device)
        others = logits.gather(1, places + (places >= labels[:, None]))
        rest = temperature * (others / temperature).logsumexp(1, keepdim=True)
        return torch.cat([logits.gather(1, labels[:, None]), rest], 1), others


LOSS = Dkd
