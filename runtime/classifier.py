"""From files or arrays to labels."""

from __future__ import annotations

import io
import os
import threading
from itertools import chain, islice
from queue import SimpleQueue
from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np
from PIL import Image

from ..profiles import Profile
from .backends import Backend, backend_class
from .backends.base import Logits
from .board import resolve_profile
from .bundle import Bundle
from .errors import CckdError, ImageError, listing
from .files import StrPath
from .machine import core_count
from .parallel import chunks, thread_map
from .preprocess import ImageSource, load_image
from .walk import expand_paths

_CHUNK = 8
# Below this many images, opening more instances of the model costs more than they save.
_MANY = 64
_MOST_INSTANCES = 8


class Prediction(NamedTuple):
    """An image's class and its softmax probability. `path` is None for an image in memory."""

    path: str | None
    label: str
    score: float


class Classifier:
    """Labels images with one variant of a bundle. Several threads may share it.

    Args:
        bundle: A bundle, or the run folder that holds it.
        backend, precision: Narrow the choice. By default it is the fastest variant within the accuracy budget.
        threads: How many cores to use; by default the profile's number, or all.
        profile: A profile's name or file; by default the board is detected.

    Raises:
        CckdError: The bundle is damaged or lacks the variant.
        UnavailableError: This machine cannot run the variant.
    """

    def __init__(
        self,
        bundle: Bundle | StrPath,
        backend: str | None = None,
        precision: str | None = None,
        *,
        threads: int | None = None,
        profile: Profile | StrPath | None = None,
        _preload: bool = True,
    ) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        self.profile = resolve_profile(profile)
        self.variant = self.bundle.choose(self.profile, backend, precision)
        self.classes = self.bundle.manifest.classes
        self.threads = threads or min(self.profile.threads or core_count(), core_count())
        self._preprocess = self.bundle.manifest.preprocess
        self._lock = threading.RLock()
        self._model: Backend | None = None
        self._instances: list[Backend] = []
        self._idle: SimpleQueue[Backend] = SimpleQueue()
        if _preload:
            self.backend  # noqa: B018

    @property
    def backend(self) -> Backend:
        """The open model that serves short requests, with all the threads."""
        with self._lock:
            if self._model is None:
                self._model = self.bundle.open(self.variant, self.profile, self.threads)
            return self._model

    def predict(self, images: ImageSource | Iterable[ImageSource]) -> list[Prediction]:
        """Label one image or many: paths, folders, Pillow images, or H x W x bands arrays of any size.

        An array holds what a file would: RGB uint8 pixels or, for a model with its own bands, every band unscaled.
        Always returns a list, in the order given. Raises ImageError at the first image that cannot be read.
        """
        predictions = []
        for result in self.stream(images):
            if isinstance(result, ImageError):
                raise result
            predictions.append(result)
        return predictions

    def stream(self, images: ImageSource | Iterable[ImageSource]) -> Iterator[Prediction | ImageError]:
        """Like `predict`, with level memory, and with an ImageError yielded in the place of each bad image."""
        for source, logits in self._results(_sources(images)):
            if isinstance(logits, ImageError):
                yield logits
                continue
            path = os.fspath(source) if isinstance(source, (str, os.PathLike)) else None
            best = logits.argmax()
            score = 1 / float(np.exp(logits - logits[best]).sum())
            if score != score:
                raise CckdError(f"{self.variant.name} gave NaN for {path or 'an image'}.")
            yield Prediction(path, self.classes[best], score)

    def logits(self, images: Iterable[ImageSource]) -> Logits:
        """Return N x classes logits, as the model gave them. Raises one CckdError that lists every bad image."""
        rows = [row for _, row in self._results(iter(images))]
        errors = [row for row in rows if isinstance(row, ImageError)]
        if errors:
            raise listing(f"Cannot read {len(errors)} image(s)", errors)
        return np.array(rows, dtype=np.float32).reshape(len(rows), len(self.classes))

    def close(self) -> None:
        """Free the model."""
        with self._lock:
            for instance in filter(None, (self._model, *self._instances)):
                instance.close()
            self._model, self._instances, self._idle = None, [], SimpleQueue()

    def __enter__(self) -> Classifier:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _results(self, sources: Iterator[ImageSource]) -> Iterator[tuple[ImageSource, Logits | ImageError]]:
        first = list(islice(sources, _MANY))
        if len(first) <= 1:
            return iter(self._process(first, spread=False))
        # Whole images spread over the cores go faster than each image's layers do.
        spread = len(first) == _MANY and self.threads > 1 and not backend_class(self.variant.backend).accelerated
        work = chunks(chain(first, sources), min(_CHUNK, -(-len(first) // self.threads)))
        return chain.from_iterable(thread_map(lambda chunk: self._process(chunk, spread), work, self.threads))

    def _process(self, sources: Sequence[ImageSource], spread: bool) -> list[tuple[ImageSource, Logits | ImageError]]:
        pixels, errors = [], {}
        for position, source in enumerate(sources):
            try:
                pixels.append(load_image(source, self._preprocess))
            except ImageError as error:
                errors[position] = error
        rows = iter(self._run(np.stack(pixels) if len(pixels) > 1 else pixels[0][None], spread) if pixels else ())
        return [(source, errors.get(position) or next(rows)) for position, source in enumerate(sources)]

    def _run(self, batch: np.ndarray, spread: bool) -> Logits:
        if spread:
            instance = self._borrow()
            try:
                logits = instance.run(batch)
            finally:
                self._idle.put(instance)
        else:
            with self._lock:
                logits = self.backend.run(batch)
        if logits.shape[1:] != (len(self.classes),):
            raise CckdError(f"{self.variant.file} gives {logits.shape[1:]} outputs for {len(self.classes)} classes.")
        return logits

    def _borrow(self) -> Backend:
        count = min(self.threads, _MOST_INSTANCES)
        with self._lock:
            if self._idle.empty() and len(self._instances) < count:
                self._instances.append(self.bundle.open(self.variant, self.profile, self.threads // count))
                return self._instances[-1]
        return self._idle.get()


def _sources(images: ImageSource | Iterable[ImageSource]) -> Iterator[ImageSource]:
    whole = (str, os.PathLike, Image.Image, bytes, io.IOBase)
    single = images.ndim < 4 if isinstance(images, np.ndarray) else isinstance(images, whole)
    for source in [images] if single else images:  # type: ignore[union-attr]
        if isinstance(source, (str, os.PathLike)):
            yield from expand_paths([source])
        elif isinstance(source, (np.ndarray, Image.Image)):
            yield source
        else:
            raise CckdError(f"Give paths, Pillow images or NumPy arrays, not {type(source).__name__}.")


def predict(
    bundle: StrPath,
    paths: StrPath | Iterable[StrPath],
    backend: str | None = None,
    precision: str | None = None,
    *,
    threads: int | None = None,
    profile: Profile | StrPath | None = None,
) -> Iterator[Prediction | ImageError]:
    """Label files and folders, as `cckd predict` does. Yields an ImageError in the place of each bad file."""
    with Classifier(bundle, backend, precision, threads=threads, profile=profile, _preload=False) as classifier:
        yield from classifier.stream(paths)
