"""Noticing a model whose outputs are in another order than the class names that it was given."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ..runtime.gate.statistics import Paired, binomial_tail

_FALSE_ALARMS = 0.01
# An untrained model can favour some order too, but does well under none.
_LEAST_ACCURACY = 0.75


def better_order(classes: Sequence[str], labels: NDArray[np.int64], found: NDArray[np.int64]) -> list[str] | None:
    """Return the names in the order that the outputs `found` fit, if it beats the given one by more than chance."""
    # The diagonal's head start leaves a class with no images where it is.
    counts = np.eye(len(classes)) / (len(classes) + 1)
    np.add.at(counts, (found, labels), 1)
    order = linear_sum_assignment(counts, maximize=True)[1]
    right = order[found] == labels
    pair = Paired.of(found == labels, right)
    luck = binomial_tail(pair.gained, pair.gained + pair.lost, 0.5)
    # The best of this many orders was picked, and each had its chance of luck. The count may not fit a float.
    orders = math.perm(len(classes), int((order != np.arange(len(classes))).sum()))
    if right.mean() < _LEAST_ACCURACY or luck > _FALSE_ALARMS * (1 / orders):
        return None
    return [classes[index] for index in order]
