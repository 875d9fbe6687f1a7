"""A data set made ready for training: checked, split, and decoded into a cache on disk."""

import copy
import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..runtime.bands import Bands, Layout, check_layout
from ..runtime.dataset import Sample, class_indices
from ..runtime.errors import CckdError, ImageError, listing
from ..runtime.files import failing_as, fingerprint
from ..runtime.machine import core_count
from ..runtime.preprocess import BandRule, Pixels, Preprocess, Scene
from .rows import RowFile
from .scaling import Selection, learn_scaling
from .split import split_samples, training_classes

Indices = NDArray[np.int64]


class Scenes:
    """Decodes every image in parallel, at each size in `inputs`, and splits the set.

    The cache is a nameless file on the disk that holds `folder`, so it goes when the process does, however that ends.
    `classes` fixes the order of the labels for a model that already has one. `unlabelled` are more image files, for
    a teacher to label. Those that repeat a labelled image's pixels are left out, so no held-out image is among them.
    `inputs` all have the same bands. `selection` replaces those with others, scaled as the training images suggest.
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
        selection: Selection | None = None,
    ) -> None:
        self.classes = list(classes or training_classes(samples))
        self.labels = class_indices(samples, self.classes)
        disk = next(place for place in (folder, *folder.absolute().parents) if place.is_dir())
        inputs = list(inputs)
        #: The bands and scaling of every image that `read` gives.
        self.bands: BandRule = inputs[0].bands
        self._caches: dict[int, RowFile] = {}
        paths = [*(each.path for each in samples), *unlabelled]
        given = selection or self.bands
        try:
            if given == "RGB":
                digests = self._fill(paths, inputs, disk, lambda scene: _digest(scene.pixels()))
            else:
                # The scaling needs the split, which needs the digests, so these images are read twice.
                digests = list(_read_all(paths, lambda scene: _raster_digest(scene, given.layout)))
            #: A 63-bit hash of each image's pixels, in all its bands.
            self.digests = np.array(digests, np.int64)
            labelled = self.digests[: len(samples)]
            self.samples = split_samples(samples, labelled.tolist(), train_ratio, val_ratio, seed)
            parts = np.array([sample.split for sample in self.samples])
            order = np.lexsort((labelled, self.labels))
            self.train, self.val, self.test = (order[parts[order] == part] for part in ("train", "val", "test"))
            if selection:
                self.bands = learn_scaling(selection, [paths[at] for at in self.train])
            if given != "RGB":
                self._fill(paths, [each.with_bands(self.bands) for each in inputs], disk, lambda _: None)
        except BaseException:
            self.close()
            raise
        firsts = np.unique(self.digests, return_index=True)[1]
        self.unlabelled = firsts[firsts >= len(samples)]
        #: The number of labelled files that repeat another's pixels.
        self.twins = len(labelled) - len(np.unique(labelled))
        contents = [(labelled[part].tolist(), self.labels[part].tolist()) for part in (self.train, self.val, self.test)]
        #: Changes when a labelled image, a label, the split or the bands do.
        self.key = fingerprint(self.classes, contents, *([self.bands] if isinstance(self.bands, Bands) else []))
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
        """Return N x size x size x channels images, exactly as the runtime loads them."""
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

    def _fill[T](
        self, paths: Sequence[str], inputs: Sequence[Preprocess], disk: Path, also: Callable[[Scene], T]
    ) -> list[T]:
        """Cache every image at every size, and return what `also` makes of each."""
        sized = {each.size: each for each in inputs}
        for size, each in sized.items():
            try:
                file = tempfile.TemporaryFile(dir=disk)  # noqa: SIM115
            except OSError as error:
                raise CckdError(f"Cannot write in {disk}: {error.strerror}. Choose another --out.") from error
            self._caches[size] = RowFile(file, (size, size, each.channels), np.uint8)
        results = []
        for result, images in _read_all(paths, lambda scene: (also(scene), [*map(scene.model_input, sized.values())])):
            results.append(result)
            for cache, pixels in zip(self._caches.values(), images, strict=True):
                with failing_as(disk):
                    cache.append(pixels)
        return results


def _read_all[T](paths: Sequence[str], read: Callable[[Scene], T]) -> Iterator[T]:
    """Yield what `read` makes of each image, and at the end raise one error for all that it could not read."""

    def attempt(path: str) -> T | ImageError:
        try:
            return read(Scene(path))
        except ImageError as error:
            return error

    errors = []
    with ThreadPoolExecutor(core_count()) as pool:
        results = pool.map(attempt, paths, buffersize=4 * core_count())
        for result in tqdm(results, "Reading images", len(paths), leave=False, unit="image", disable=None):
            if isinstance(result, ImageError):
                errors.append(str(result))
            else:
                yield result
    if errors:
        raise listing(f"Cannot read {len(errors)} image(s). Repair or remove them", errors)


def _raster_digest(scene: Scene, layout: Layout) -> int:
    values = scene.raster().values
    with scene.blamed():
        check_layout(values, layout)
    if values.dtype.kind == "f":
        # A copy in another float width, or with other bits in its NaNs, is still a twin.
        values = np.where(np.isnan(values), np.nan, values).astype(np.float32)
    return _digest(values)


def _digest(values: NDArray[Any]) -> int:
    digest = hashlib.sha256(str(values.shape).encode())
    digest.update(np.ascontiguousarray(values).data)
    return int.from_bytes(digest.digest()[:8]) >> 1
