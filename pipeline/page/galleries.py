"""The test images that are worth a look."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...distill.scenes import Indices, Scenes
from ..answers import Answers
from .pictures import thumbnail

_MOST = 24


class Photo(NamedTuple):
    """A test image, as a network sees it."""

    #: Its place in the test split.
    position: int
    #: Without its folder.
    file: str
    true: int
    picture: str


def photos(scenes: Scenes, positions: Indices, size: int) -> list[Photo]:
    """Return the images at the first of these places in the test split."""
    positions = positions[:_MOST]
    indices = scenes.test[positions]
    return [
        Photo(int(position), Path(scenes.samples[index].path).name, int(scenes.labels[index]), thumbnail(pixels))
        for position, index, pixels in zip(positions, indices, scenes.read(indices, size), strict=True)
    ]


def confident_mistakes(truth: Indices, answers: Answers) -> Indices:
    """Return the places of the wrong answers, the most confident first."""
    wrong = np.flatnonzero(answers.labels != truth)
    return wrong[np.argsort(-answers.scores[wrong], kind="stable")]


class Flips(NamedTuple):
    """The images whose label INT8 changed."""

    #: Those that it broke come first, and within each kind those that the student was surest of.
    positions: Indices
    broken: int
    mended: int


def flips(truth: Indices, student: Answers, int8: Answers) -> Flips:
    """Compare an INT8 file's answers with its student's."""
    changed = np.flatnonzero(student.labels != int8.labels)
    broken, mended = (each.labels[changed] == truth[changed] for each in (student, int8))
    return Flips(changed[np.lexsort((-student.scores[changed], ~broken))], int(broken.sum()), int(mended.sum()))
