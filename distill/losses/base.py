"""What the trainer knows of a loss."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from ..network import Outputs
from ..settings import Amount, Settings, Whole

Targets = dict[str, Tensor]


class LossOptions(Settings, frozen=True, kw_only=True):
    """The options of every loss."""

    weight: Amount = 1.0
    #: The weight rises linearly over this many epochs.
    ramp_epochs: Whole = 0


class Loss[O: LossOptions = Any](nn.Module, ABC):
    """One term beside cross-entropy. It owns any adapters, and is computed outside mixed precision.

    `student` and `teacher` are sample outputs, for their shapes. Raise ValueError if the pair does not suit the loss.
    """

    Options: type[LossOptions] = LossOptions
    #: Whether `targets` reads the teacher's maps before their ReLU.
    before_relu = False

    def __init__(self, options: O, student: Outputs, teacher: Outputs) -> None:
        super().__init__()
        self.options = options
        #: The teacher's stages that `targets` reads, and the side that it needs of each, by stride.
        self.sides: dict[int, int] = {}

    def weight(self, epoch: int) -> float:
        """Return the weight in an epoch, counted from 1."""
        return self.options.weight * min(epoch / max(self.options.ramp_epochs, 1), 1)

    @abstractmethod
    def targets(self, teacher: Outputs) -> Targets:
        """Reduce the teacher's outputs to what `forward` needs. No gradient passes through this."""

    @abstractmethod
    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        """Return the unweighted loss, a scalar. `targets` are fp32; the student's outputs may be narrower."""
