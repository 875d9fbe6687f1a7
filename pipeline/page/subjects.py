"""The networks that the page analyses, and all that it needs from each."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...distill.checkpoint import Card, load_checkpoint
from ...distill.scenes import Indices, Scenes
from ...export.sizes import count_macs
from ..answers import Answers, embedded_positions, network_answers
from . import charts
from .gradcam import grad_cam
from .pictures import thumbnail
from .projection import project
from .scores import Scores, score

_EXAMPLES = 4


class Subject(NamedTuple):
    """One trained network."""

    name: str
    card: Card
    parameters: int
    macs: int
    answers: Answers
    scores: Scores
    #: The t-SNE chart.
    clusters: str
    #: By stride, a Grad-CAM picture of each of `examples`.
    heat_maps: dict[int, list[str]]


def examples(scenes: Scenes) -> Indices:
    """Choose the images for Grad-CAM: the first test image of evenly spaced classes, whatever a model makes of it."""
    firsts = np.unique(scenes.labels[scenes.test], return_index=True)[1]
    return scenes.test[firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), _EXAMPLES)).round().astype(int)]]


def study(name: str, checkpoint: Path, scenes: Scenes) -> Subject:
    """Analyse a checkpoint. Its network is not kept, so a comparison of many needs the memory of one."""
    network, card, _ = load_checkpoint(checkpoint)
    macs, _ = count_macs(network.body, card.preprocess.size, card.preprocess.channels)
    answers = network_answers(network, checkpoint, scenes)
    truth, shown = scenes.labels[scenes.test], examples(scenes)
    pixels = scenes.read(shown, card.preprocess.size)
    return Subject(
        name=name,
        card=card,
        parameters=sum(each.numel() for each in network.parameters()),
        macs=macs,
        answers=answers,
        scores=score(truth, answers.labels, len(scenes.classes)),
        clusters=charts.clusters(project(answers.embeddings), truth[embedded_positions(len(truth))]),
        heat_maps={
            stride: list(map(thumbnail, pixels, maps, strict=True))
            for stride, maps in grad_cam(network, pixels, scenes.labels[shown]).items()
        },
    )
