"""A data set made ready for training: checked, split, and decoded into a cache on disk."""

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
    `classes` fixes the order of the labels for a model that already has one.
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
            self.digests = np.array(self._decode_all(samples), np.int64)
            self.samples = split_samples(samples, self.digests.tolist(), train_ratio, val_ratio, seed)
        except BaseException:
            self.close()
            raise
        parts = np.array([sample.split for sample in self.samples])
        order = np.lexsort((self.digests, self.labels))
        self.train, self.val, self.test = (order[parts[order] == part] for part in ("train", "val", "test"))

    @property
    def twins(self) -> int:
        """The number of files that repeat another's pixels."""
        return len(self.digests) - len(np.unique(self.digests))

    @property
    def key(self) -> str:
        """Changes when an image, a label or the split does."""
        parts = (self.train, self.val, self.test)
        return fingerprint(self.classes, [(self.digests[part].tolist(), self.labels[part].tolist()) for part in parts])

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

    def _decode_all(self, samples: Sequence[Sample]) -> list[int]:
        digests, errors = [], []
        with ThreadPoolExecutor(core_count()) as pool:
            results = pool.map(self._decode, samples, buffersize=4 * core_count())
            for result in tqdm(results, "Reading images", len(samples), leave=False, unit="image", disable=None):
                if isinstance(result, ImageError):
                    errors.append(str(result))
                    continue
                digests.append(result[0])
                for cache, pixels in zip(self._caches.values(), result[1], strict=True):
                    cache.append(pixels)
        if errors:
            raise listing(f"Cannot read {len(errors)} image(s). Repair or remove them", errors)
        return digests

    def _decode(self, sample: Sample) -> tuple[int, list[Pixels]] | ImageError:
        scene = Scene(sample.path)
        try:
            pixels = scene.pixels()
            digest = hashlib.sha256(str(pixels.shape).encode())
            digest.update(pixels.data)
            return int.from_bytes(digest.digest()[:8]) >> 1, [scene.model_input(each) for each in self._inputs.values()]
        except ImageError as error:
            return error
