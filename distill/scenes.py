"""A data set made ready for training: checked, split, and decoded into a cache on disk."""

import copy
import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..runtime.dataset import Sample, class_indices
from ..runtime.errors import ImageError, listing
from ..runtime.files import fingerprint
from ..runtime.machine import core_count
from ..runtime.preprocess import Pixels, Preprocess, Scene
from .rows import RowFile
from .split import split_samples, training_classes

Indices = NDArray[np.int64]


class Scenes:
    """Decodes every image in one parallel pass, at each size in `inputs`, and splits the set.

    The cache is a nameless file on the disk that holds `folder`, so it goes when the process does, however that ends.
    `classes` fixes the order of the labels for a model that already has one. `unlabelled` are more image files, for
    a teacher to label. Those that repeat a labelled image's pixels are left out, so no held-out image is among them.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        inputs: Iterable[Preprocess],
        folder: Path,
        train_ratio: float | None,
        val_ratio: float,
        *,
        seed: int,
        classes: Sequence[str] | None = None,
        unlabelled: Sequence[str] = (),
    ) -> None:
        self.classes = list(classes or training_classes(samples))
        self.labels = class_indices(samples, self.classes)
        disk = next(place for place in (folder, *folder.absolute().parents) if place.is_dir())
        self._inputs = {each.size: each for each in inputs}
        self._caches = {
            size: RowFile(tempfile.TemporaryFile(dir=disk), (size, size, 3), np.uint8)  # noqa: SIM115
            for size in self._inputs
        }
        try:
            #: A 63-bit hash of each image's pixels.
            self.digests = np.array(self._decode_all([*(each.path for each in samples), *unlabelled]), np.int64)
            labelled = self.digests[: len(samples)]
            self.samples = split_samples(samples, labelled.tolist(), train_ratio, val_ratio, seed)
        except BaseException:
            self.close()
            raise
        parts = np.array([sample.split for sample in self.samples])
        order = np.lexsort((labelled, self.labels))
        self.train, self.val, self.test = (order[parts[order] == part] for part in ("train", "val", "test"))
        firsts = np.unique(self.digests, return_index=True)[1]
        self.unlabelled = firsts[firsts >= len(samples)]
        #: The number of labelled files that repeat another's pixels.
        self.twins = len(labelled) - len(np.unique(labelled))
        contents = [(labelled[part].tolist(), self.labels[part].tolist()) for part in (self.train, self.val, self.test)]
        #: Changes when a labelled image, a label or the split does.
        self.key = fingerprint(self.classes, contents)
        self._unlabelled_key = fingerprint(self.digests[self.unlabelled].tolist())

    def with_labels(self, labels: Indices) -> Self:
        """Return these scenes with the unlabelled images, under these labels, in `train`. The cache is shared."""
        scenes = copy.copy(self)
        scenes.labels = np.resize(self.labels, len(self.digests))
        scenes.labels[self.unlabelled] = labels
        scenes.train = np.concatenate([self.train, self.unlabelled])
        scenes.key = f"{self.key}+{self._unlabelled_key}"
        return scenes

    def matches(self, key: str) -> bool:
        """Tell whether `key` stands for these images. Unlabelled ones are compared where both sides have some."""
        labelled, _, unlabelled = key.partition("+")
        return labelled == self.key and (unlabelled in ("", self._unlabelled_key) or not len(self.unlabelled))

    def read(self, indices: Iterable[int], size: int) -> Pixels:
        """Return N x size x size x 3 images, exactly as the runtime loads them."""
        return self._caches[size][indices]

    def batches(self, indices: Indices, size: int, batch_size: int = 32) -> Iterator[Pixels]:
        """Yield the images of `indices` in order."""
        return (self.read(batch, size) for batch in batched(indices, batch_size, strict=False))

    def close(self) -> None:
        """Delete the cache."""
        for cache in self._caches.values():
            cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _decode_all(self, paths: Sequence[str]) -> list[int]:
        digests, errors = [], []
        with ThreadPoolExecutor(core_count()) as pool:
            results = pool.map(self._decode, paths, buffersize=4 * core_count())
            for result in tqdm(results, "Reading images", len(paths), leave=False, unit="image", disable=None):
                if isinstance(result, ImageError):
                    errors.append(str(result))
                    continue
                digests.append(result[0])
                for cache, pixels in zip(self._caches.values(), result[1], strict=True):
                    cache.append(pixels)
        if errors:
            raise listing(f"Cannot read {len(errors)} image(s). Repair or remove them", errors)
        return digests

    def _decode(self, path: str) -> tuple[int, list[Pixels]] | ImageError:
        scene = Scene(path)
        try:
            pixels = scene.pixels()
            digest = hashlib.sha256(str(pixels.shape).encode())
            digest.update(pixels.data)
            return int.from_bytes(digest.digest()[:8]) >> 1, [scene.model_input(each) for each in self._inputs.values()]
        except ImageError as error:
            return error
