"""Scores by class, from a model's labels for the test split."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from ...distill.scenes import Indices


class Cell(NamedTuple):
    """An entry of a confusion matrix."""

    true: int
    given: int
    images: int
    #: The percentage of the true class's images.
    share: float


class Scores(NamedTuple):
    """Accuracies are percentages. A class with no test image has None."""

    accuracy: float
    by_class: list[float | None]
    #: The mean over the classes, which the field calls average accuracy.
    average: float
    #: Cohen's kappa. None where chance alone agrees fully, as in a test split of one class.
    kappa: float | None
    #: The entries that are not zero, row by row.
    confusion: list[Cell]


def score(truth: Indices, labels: Indices, classes: int) -> Scores:
    """Compare a model's labels with the true ones."""
    counts = confusion_matrix(truth, labels, labels=range(classes))
    totals = counts.sum(1)
    shares = 100 * counts / totals.clip(min=1)[:, None]
    return Scores(
        accuracy=100 * float((truth == labels).mean()),
        by_class=[float(share) if total else None for share, total in zip(shares.diagonal(), totals, strict=True)],
        average=float(shares.diagonal()[totals > 0].mean()),
        kappa=float(cohen_kappa_score(truth, labels)) if len(np.union1d(truth, labels)) > 1 else None,
        confusion=[Cell(i, j, int(counts[i, j]), float(shares[i, j])) for i, j in np.argwhere(counts).tolist()],
    )


def accuracy_interval(accuracy: float, images: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a percentage that was measured on this many images."""
    low, high = binomtest(round(accuracy * images / 100), images).proportion_ci(method="wilson")
    return 100 * low, 100 * high
