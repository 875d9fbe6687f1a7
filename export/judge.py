"""Scoring exported files against the source model, on validation images only."""

import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..distill.scenes import Scenes
from ..distill.views import turn
from ..runtime.backends import Backend, open_backend
from ..runtime.backends.base import Logits
from ..runtime.board import resolve_profile
from ..runtime.errors import CckdError
from ..runtime.manifest import ClassScore, Latency, Reference, Validation
from ..runtime.preprocess import Pixels
from ..runtime.timing import percentiles, time_calls
from .class_order import better_order
from .formats import exporter_class
from .quiet import quiet
from .source import Source

_MOST_VIEWS = 2048
_BATCH = 16
_QUICK_BATCHES = 6
# Of the largest logit, or of 1 if that is more.
_FP32_TOLERANCE = 1e-4


class Judge:
    """Compares files with the source model on the validation images, turned and flipped to give more evidence."""

    def __init__(self, source: Source, scenes: Scenes, scratch: Path) -> None:
        self._scenes, self._size = scenes, source.preprocess.size
        self._profile = resolve_profile(None)
        self._images = np.random.default_rng(0).permutation(scenes.val)[:_MOST_VIEWS]
        self._ways = min(_MOST_VIEWS // len(self._images), 8)
        self._labels = np.tile(scenes.labels[self._images], self._ways)
        self._expected = source.logits(self._views(), scratch)
        if self._expected.shape[1:] != (len(source.classes),):
            raise CckdError(f"{source.arch} has {self._expected.shape[-1]} outputs for {len(source.classes)} classes.")
        if not np.isfinite(self._expected).all():
            raise CckdError(f"{source.arch} gives NaN or infinite logits before it is exported.")
        labels = scenes.labels[self._images]
        found = self._expected[: len(labels)].argmax(1)
        correct = found == labels
        if order := better_order(source.classes, labels, found):
            raise CckdError(
                f"{source.arch} scores only {correct.mean():.0%} on the validation images, because its outputs are "
                f"not in the order of the class names. They fit: --classes {shlex.quote(','.join(order))}"
            )
        #: How the source does on the upright images.
        self.reference = Reference(
            images=len(labels),
            accuracy=round(100 * float(correct.mean()), 3),
            per_class={
                name: ClassScore(images=len(members), accuracy=round(100 * float(members.mean()), 3))
                for index, name in enumerate(source.classes)
                if len(members := correct[labels == index])
            },
        )

    def logit_error(self, backend: str, path: Path, precision: str) -> float:
        """Return a float file's largest error on one batch. An FP32 file that is not the source model is an error."""
        logits = self._run(backend, path, precision, 1)
        expected = self._expected[: len(logits)]
        error = float(np.abs(logits - expected).max())
        if precision == "fp32" and not error <= _FP32_TOLERANCE * max(np.abs(expected).max(), 1):
            raise CckdError(f"The exported {path.parent.name}/{path.name} is off the source's logits by {error:.3g}.")
        return error

    def validate(self, backend: str, path: Path, precision: str) -> Validation:
        """Score a file on every view. A view with a NaN counts as wrong, and as a disagreement."""
        found, expected = self._found(backend, path, precision), self._expected.argmax(1)
        return Validation(
            views=len(found),
            drop=round(100 * float((expected == self._labels).mean() - (found == self._labels).mean()), 3),
            agreement=round(100 * float((found == expected).mean()), 3),
            measured_in=exporter_class(backend).scored_in,
        )

    def marks(self, backend: str, path: Path, precision: str) -> NDArray[np.float64]:
        """Return, for each validation image, the share of its views that a file labels correctly."""
        return (self._found(backend, path, precision) == self._labels).reshape(self._ways, -1).mean(0)

    def noise(self, backend: str, path: Path) -> float:
        """Return an INT8 file's mean squared logit error on a few batches: a quick, smooth measure for ranking."""
        logits = self._run(backend, path, "int8", _QUICK_BATCHES)
        return float((logits - self._expected[: len(logits)]).var(1).mean())

    def latency(self, backend: str, path: Path, precision: str) -> Latency:
        """Time a file at batch 1."""
        image = next(self._views())[:1]
        with self._open(backend, path, precision) as model:
            return percentiles(time_calls(lambda: model.run(image), seconds=0.3))

    def _found(self, backend: str, path: Path, precision: str) -> NDArray[np.int64]:
        logits = self._run(backend, path, precision)
        return np.where(np.isfinite(logits).all(1), logits.argmax(1), -1)

    def _open(self, backend: str, path: Path, precision: str) -> Backend:
        runtime = exporter_class(backend).scored_in
        with quiet():
            return open_backend(runtime, path, precision, self._profile, simulate=runtime != backend)

    def _run(self, backend: str, path: Path, precision: str, batches: int | None = None) -> Logits:
        with self._open(backend, path, precision) as model:
            return np.concatenate([model.run(batch) for batch in islice(self._views(), batches)])

    def _views(self) -> Iterator[Pixels]:
        for way in range(self._ways):
            for batch in self._scenes.batches(self._images, self._size, _BATCH):
                yield np.ascontiguousarray(turn(batch, way))


def expected_loss(validation: Validation) -> float:
    """Return the points of accuracy that a variant is held to have lost, for comparison with the budget.

    A few hundred labels cannot show half a point, so changed labels count too: half of them, since some changes
    mend a mistake or swap one for another.
    """
    return max(validation.drop, (100 - validation.agreement) / 2)
