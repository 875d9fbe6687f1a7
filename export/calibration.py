"""The calibration sample that every format shares."""

from collections.abc import Iterator

import numpy as np

from ..distill.scenes import Scenes
from ..runtime.errors import CckdError
from ..runtime.preprocess import Pixels


class Calibration:
    """A seeded sample of training images that takes from each class in turn, read from disk a batch at a time."""

    def __init__(self, scenes: Scenes, size: int, count: int, seed: int) -> None:
        if not len(scenes.train) or count < 1:
            raise CckdError("INT8 calibration needs training images, and there are none.")
        self.scenes, self.size, self.seed = scenes, size, seed
        self.channels: int = scenes.read(scenes.train[:1], size).shape[3]
        shuffled = np.random.default_rng(seed).permutation(scenes.train)
        labels = scenes.labels[shuffled]
        turn = np.empty(len(shuffled), np.int64)
        for label in np.unique(labels):
            turn[labels == label] = np.arange((labels == label).sum())
        self.indices = shuffled[np.argsort(turn, kind="stable")][:count]

    def __len__(self) -> int:
        return len(self.indices)

    def batches(self, batch_size: int, most: int | None = None) -> Iterator[Pixels]:
        """Yield N x H x W x C batches of the sample, or of its first `most` images, which are balanced too."""
        return self.scenes.batches(self.indices[:most], self.size, batch_size)
