"""Differences in accuracy, and how much of one sampling noise explains. Figures are in percentage points."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# One run judges several variants, and CI makes many runs: at 95%, sound bundles would fail too often.
CONFIDENCE = 0.99
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)

Correct = NDArray[np.bool_]


class Interval(NamedTuple):
    """A confidence interval."""

    low: float
    high: float


class Score(NamedTuple):
    """A model's accuracy, as a percentage of `images`."""

    accuracy: float
    images: int

    @classmethod
    def of(cls, correct: Correct) -> Score:
        """Score one flag an image."""
        return cls(100 * int(correct.sum()) / len(correct), len(correct))

    def interval(self) -> Interval:
        """Return Wilson's score interval."""
        share, weight = self.accuracy / 100, _Z**2 / self.images
        centre = share + weight / 2
        reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
        return Interval(100 * (centre - reach) / (1 + weight), 100 * (centre + reach) / (1 + weight))


class Paired(NamedTuple):
    """Two models on the same images: how many only the first got right, and how many only the second."""

    lost: int
    gained: int
    images: int

    @classmethod
    def of(cls, before: Correct, after: Correct) -> Paired:
        """Compare two models image by image."""
        return cls(int((before & ~after).sum()), int((after & ~before).sum()), len(before))

    @property
    def net_lost(self) -> int:
        return self.lost - self.gained

    @property
    def drop(self) -> float:
        return 100 * self.net_lost / self.images

    def interval(self) -> Interval:
        """Return the drop's interval, by Bonett and Price: Wald's, after adding one flip in each direction."""
        total = self.images + 2
        centre = self.net_lost / total
        reach = _Z * math.sqrt(((self.lost + self.gained + 2) / total - centre**2) / total)
        return Interval(max(-100.0, 100 * (centre - reach)), min(100.0, 100 * (centre + reach)))

    def images_to_see(self, drop: float) -> int:
        """Estimate how many images would narrow the interval to `drop` either side, at this rate of flips."""
        flips, reach = (self.lost + self.gained) / self.images, (drop / 100 / _Z) ** 2
        return math.ceil((flips + math.sqrt(flips**2 + 8 * reach)) / (2 * reach))


def unpaired_interval(before: Score, after: Score) -> Interval:
    """Return Newcombe's interval for the drop between scores on different images."""
    first, second = before.interval(), after.interval()
    drop = before.accuracy - after.accuracy
    return Interval(
        drop - math.hypot(before.accuracy - first.low, second.high - after.accuracy),
        drop + math.hypot(first.high - before.accuracy, after.accuracy - second.low),
    )


def binomial_tail(least: int, trials: int, chance: float) -> float:
    """Return the probability of `least` or more successes. `chance` lies strictly between 0 and 1."""
    ways, hit, miss = math.lgamma(trials + 1), math.log(chance), math.log1p(-chance)
    return math.fsum(
        math.exp(ways - math.lgamma(k + 1) - math.lgamma(trials - k + 1) + k * hit + (trials - k) * miss)
        for k in range(max(least, 0), trials + 1)
    )
