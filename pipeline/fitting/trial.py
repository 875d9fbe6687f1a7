"""One candidate of a search, and all that is known of it."""

import math
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray


class Score(msgspec.Struct, frozen=True):
    """An exported file's accuracy on the turned and flipped validation images, in percent."""

    accuracy: float
    #: One standard error. The views of an image count as one observation.
    margin: float

    @classmethod
    def of(cls, marks: NDArray[np.float64]) -> Self:
        """Summarise the share of correct views of each image."""
        # One more hit and one more miss, so that a few images, all correct, do not pass for certainty.
        spread = np.r_[marks, 0, 1].std()
        return cls(round(100 * float(marks.mean()), 2), round(100 * float(spread) / math.sqrt(len(marks)), 2))

    @property
    def floor(self) -> float:
        """The accuracy, less the margin."""
        return self.accuracy - self.margin


class Trial(msgspec.Struct, kw_only=True):
    """An architecture at an input size, in the variant that suits the budget best."""

    arch: str
    image_size: int
    backend: str
    precision: str
    latency_ms: float
    #: Of the untrained file, until there is a `score`.
    bytes: int
    #: An estimate, until it has trained.
    epoch_seconds: float = 0.0
    #: The epoch up to which it is to train.
    goal: int = 0
    #: After each epoch so far, in PyTorch.
    val_losses: list[float] = []
    val_accuracies: list[float] = []
    #: Set once it is trained in full and exported.
    score: Score | None = None
    export_seconds: float = 0.0

    @property
    def name(self) -> str:
        """What tells it from the others."""
        return f"{self.arch} at {self.image_size} px"

    @property
    def variant(self) -> str:
        """Its "backend/precision"."""
        return f"{self.backend}/{self.precision}"

    @property
    def epochs(self) -> int:
        """How many it has trained."""
        return len(self.val_losses)

    @property
    def accuracy(self) -> float:
        """Its exported file's validation accuracy, or else that of its last epoch."""
        return self.score.accuracy if self.score else self.val_accuracies[-1]
