"""Which candidates train next, and for how long: successive halving within the time that is left.

Every candidate follows the same schedule, and is only paused at the rungs. So the winner loses nothing by them.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .budget import Budget, front
from .space import by_promise
from .trial import Trial

_MOST_ENTRANTS = 16
# Spare time finishes runners-up, until there are this many.
_FINALISTS = 4
# The most of the time that one candidate's full training may be planned to take.
_ONE_SHARE = 0.6
# Below this, a schedule gives up the costliest candidates before it gives up more epochs.
_SOUND_EPOCHS = 16
# The most that screening may take of a search for an accuracy, which needs several full trainings.
_SCREENING_SHARE = 1 / 3
# The end of a schedule teaches little, so a leader is not given up for want of the last part.
_ENOUGH = 0.85
# Loading the networks and saving the state, each time that a candidate trains.
_START_SECONDS = 2.0


def rungs(epochs: int) -> list[int]:
    """List the epochs after which candidates are compared. The last is the end."""
    return sorted({math.ceil(epochs / part) for part in (8, 4, 2, 1)})


def export_seconds(trial: Trial) -> float:
    """Estimate the time to export and score a trained candidate."""
    return 15 + 3 * trial.epoch_seconds


def affordable_epochs(trials: Sequence[Trial], epochs: int, seconds: float) -> int:
    """Shorten the schedule until the most promising candidates can finish it, but below a sound length only if most
    of all the candidates could not finish that.
    """
    promising = max(each.epoch_seconds for each in by_promise(trials)[:_FINALISTS])
    usual = statistics.median_high(each.epoch_seconds for each in trials)
    share = _ONE_SHARE * seconds
    return max(min(epochs, int(max(share / promising, min(share / usual, _SOUND_EPOCHS)))), 1)


class Halving(NamedTuple):
    """The rules of one search."""

    budget: Budget
    epochs: int
    workers: int = 1

    def promote(self, trials: Sequence[Trial], seconds: float) -> list[tuple[Trial, int]]:
        """Return the next trials to train, the most promising first, each with its epoch. None ends the search.

        `trials` are those within the budget's latency and size, and `seconds` is the time left for them. However
        little that is, the search does not end before one is finished.
        """
        finished = [each for each in trials if each.score]
        level = max(each.epochs for each in trials)
        if not level:
            return self._enter(trials, seconds)
        begun = sorted((each for each in trials if each.epochs and not each.score), key=_standing)
        in_reach = [each for each in begun if self._rest(each, _ENOUGH) <= seconds]
        if finished:
            spare = [each for each in in_reach if self._rest(each) <= seconds]
            chosen = self._faster(spare, finished) if self.budget.min_accuracy else []
            if not chosen and len(finished) < _FINALISTS and not self._reached(finished):
                chosen = spare[:1]
            return [(each, self.epochs) for each in chosen]
        field = in_reach or begun[:1]
        field = [each for each in field if each.epochs == field[0].epochs]
        most = 1 if self.budget.min_accuracy else max(math.ceil(len(field) / 2), 2)
        return self._next_rung(field[:most], seconds)

    def _enter(self, trials: Sequence[Trial], seconds: float) -> list[tuple[Trial, int]]:
        field = [each for each in trials if each.epoch_seconds * self.epochs <= _ONE_SHARE * seconds]
        field = field or [min(trials, key=lambda each: each.epoch_seconds)]
        if not self.budget.min_accuracy:
            return self._next_rung(by_promise(field)[:_MOST_ENTRANTS], seconds)
        field, first = sorted(field, key=lambda each: -each.latency_ms), rungs(self.epochs)[0]
        for count in range(min(len(field), _MOST_ENTRANTS), 1, -1):
            spread = [field[at] for at in np.linspace(0, len(field) - 1, count).round().astype(int)]
            if first < self.epochs and self._rung_seconds(spread, first) <= _SCREENING_SHARE * seconds:
                return [(each, first) for each in spread]
        return [(by_promise(field)[0], self.epochs)]

    def _next_rung(self, field: list[Trial], seconds: float) -> list[tuple[Trial, int]]:
        """Send on as many as could be halved down to a winner in time. One alone goes to the end."""
        ahead = [rung for rung in rungs(self.epochs) if rung > field[0].epochs]
        while len(field) > 1 and (not ahead or self._plan_seconds(field, ahead) > seconds):
            field = field[:-1]
        return [(each, ahead[0] if len(field) > 1 else self.epochs) for each in field]

    def _plan_seconds(self, field: list[Trial], ahead: list[int]) -> float:
        """Nobody knows who will stay, so the costliest are taken to."""
        field, done, total = sorted(field, key=lambda each: -each.epoch_seconds), field[0].epochs, 0.0
        for rung in ahead[:-1]:
            total += self._rung_seconds(field, rung - done)
            field, done = field[: math.ceil(len(field) / 2)], rung
        return total + self._rung_seconds(field, self.epochs - done) + sum(map(export_seconds, field))

    def _rung_seconds(self, field: Sequence[Trial], epochs: int) -> float:
        each_one = [_START_SECONDS + epochs * each.epoch_seconds for each in field]
        return max(sum(each_one) / self.workers, *each_one)

    def _rest(self, trial: Trial, share: float = 1) -> float:
        return _START_SECONDS + rest_seconds(trial, share * self.epochs)

    def _reached(self, finished: Sequence[Trial]) -> bool:
        return bool(self.budget.min_accuracy) and any(map(self.budget.surely_met_by, finished))

    def _faster(self, spare: Sequence[Trial], finished: Sequence[Trial]) -> list[Trial]:
        """Bisect the front of the screening, between the fastest that reached the accuracy and those that failed."""

        def merit(trial: Trial) -> float:
            return -min(trial.val_losses[: rungs(self.epochs)[0]])

        passed = list(filter(self.budget.surely_met_by, finished))
        if not passed:
            return []
        fastest = min(each.latency_ms for each in passed)
        failed = max((merit(each) for each in finished if each not in passed), default=-math.inf)
        hopeful = front((each for each in spare if each.latency_ms < fastest and merit(each) > failed), merit)
        return hopeful[len(hopeful) // 2 :][:1]


def rest_seconds(trial: Trial, epochs: float) -> float:
    """Estimate the time to train a candidate up to `epochs`, and to export it."""
    return max(epochs - trial.epochs, 0) * trial.epoch_seconds + export_seconds(trial)


def _standing(trial: Trial) -> tuple[int, float]:
    """Rank by how far a trial got, then by validation loss, which a few hundred images tell better than accuracy.

    The lowest so far counts: while the learning rate is high, the loss can treble from one epoch to the next.
    """
    return -trial.epochs, min(trial.val_losses)
