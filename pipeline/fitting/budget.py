"""What the user asks of a model, and which of several serves that best."""

import math
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ...runtime.errors import CckdError
from .trial import Trial

# A latency moves a little from one timing to the next, and training changes a file's size a little.
_LATENCY_ROOM, _SIZE_ROOM = 1.05, 1.005


class Budget(msgspec.Struct, frozen=True, kw_only=True):
    """The limits. With an accuracy, the fastest model that reaches it wins. Without, the most accurate does."""

    max_latency_ms: float | None = None
    max_size_mb: float | None = None
    min_accuracy: float | None = None

    def check(self) -> None:
        """Refuse a budget with no limit, or with one that makes no sense."""
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        if not given:
            raise CckdError("Name a budget: --max-latency-ms, --max-size-mb, --min-accuracy, or several.")
        for name, value in given.items():
            if not 0 < value < math.inf:
                raise CckdError(f"--{name.replace('_', '-')} must be above 0 and finite, not {value}.")
        if not 1 < (self.min_accuracy or 100) <= 100:
            raise CckdError(f"--min-accuracy is a percentage, such as 95, not {self.min_accuracy:g}.")

    def __str__(self) -> str:
        limits = ("at most {:g} ms", "at most {:g} MB", "at least {:g}%")
        values = msgspec.structs.astuple(self)
        return " and ".join(limit.format(value) for limit, value in zip(limits, values, strict=True) if value)

    def usage(self, trial: Trial) -> float:
        """Return the share that a trial takes of its tighter limit, of latency or of size. Above 1, it is over."""
        megabytes = trial.bytes / 1e6 * (1 if trial.score else _SIZE_ROOM)
        return max(
            trial.latency_ms * _LATENCY_ROOM / (self.max_latency_ms or math.inf),
            megabytes / (self.max_size_mb or math.inf),
        )

    def admits(self, trial: Trial) -> bool:
        """Tell whether a trial is fast and small enough."""
        return self.usage(trial) <= 1

    def surely_met_by(self, trial: Trial) -> bool:
        """Tell whether a finished trial meets every limit, even with its accuracy lowered by its margin."""
        return trial.score is not None and self.admits(trial) and trial.score.floor >= (self.min_accuracy or 0)

    def met_by(self, trial: Trial) -> bool:
        """Tell whether a finished trial meets every limit, with its accuracy as measured."""
        return trial.score is not None and self.admits(trial) and trial.score.accuracy >= (self.min_accuracy or 0)

    def choose(self, trials: Sequence[Trial]) -> Trial:
        """Return the best finished trial, or the nearest if none meets the budget."""
        if self.min_accuracy and (sure := list(filter(self.surely_met_by, trials))):
            return min(sure, key=lambda each: each.latency_ms)
        return min(
            (each for each in trials if each.score),
            key=lambda each: (
                max(self.usage(each), 1),
                not self.met_by(each),
                -each.score.floor if each.score else 0,
                each.latency_ms,
            ),
        )


def front(trials: Iterable[Trial], merit: Callable[[Trial], float]) -> list[Trial]:
    """Return, from the fastest on, each trial that has more merit than all that are faster."""
    best: list[Trial] = []
    for trial in sorted(trials, key=lambda each: (each.latency_ms, -merit(each))):
        if not best or merit(trial) > merit(best[-1]):
            best.append(trial)
    return best
