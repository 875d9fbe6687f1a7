"""The held-out images that every variant is scored on."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from ..dataset import class_indices, held_out, read_dataset
from ..files import StrPath, fingerprint, sha256_file
from ..machine import core_count
from ..manifest import Manifest
from ..parallel import thread_map
from ..preprocess import check_images


class Images:
    """The test part of a data set, in an order that depends on content alone, so that a moved copy gives the same.

    Every image is decoded here once. A bad one is the data's fault, and must not later pass for a model's.
    """

    def __init__(self, data: StrPath, manifest: Manifest, threads: int | None = None) -> None:
        samples = held_out(read_dataset(data))
        labels = class_indices(samples, manifest.classes)
        paths, threads = [sample.path for sample in samples], threads or core_count()
        check_images(paths, manifest.preprocess, threads)
        keys = [(sample.label, digest) for sample, digest in zip(samples, thread_map(sha256_file, paths, threads))]
        order = sorted(range(len(keys)), key=keys.__getitem__)

        self.classes = manifest.classes
        self.is_test_part = all(sample.split == "test" for sample in samples)
        self.paths = [paths[at] for at in order]
        self.labels = labels[order]
        #: Identifies the files' contents and labels.
        self.fingerprint = fingerprint(sorted(keys))
        #: The positions of each class's images. A class with none is left out.
        self.members = {self.classes[label]: np.flatnonzero(self.labels == label) for label in np.unique(self.labels)}
        root = os.path.commonpath([os.path.dirname(os.path.dirname(path)) for path in self.paths])
        #: Paths for reports, which say nothing of this machine's folders.
        self.names = [printable(Path(path).relative_to(root).as_posix()) for path in self.paths]


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which XML, JSON or a terminal cannot carry."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
