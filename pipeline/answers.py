"""What a model says of each test image. It is kept beside the model, so that the page need not ask again."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from ..distill.checkpoint import FORMAT, has_card, load_tensors, save_tensors
from ..distill.device import training_device
from ..distill.network import Network
from ..distill.scenes import Indices, Scenes
from ..runtime.bundle import Bundle
from ..runtime.classifier import Classifier
from ..runtime.files import fingerprint, sha256_file
from ..runtime.manifest import Variant

_MOST_EMBEDDINGS = 1000
_BATCH = 32


class Answers(NamedTuple):
    """In the order of `Scenes.test`."""

    labels: Indices
    #: The softmax probability of each label.
    scores: NDArray[np.float32]
    #: One for each of `embedded_positions`. An exported file gives none.
    embeddings: NDArray[np.float32]


class _Card(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    #: Changes when the model or the data does.
    key: str


def embedded_positions(test_images: int) -> Indices:
    """Choose the places in the test split whose embeddings are kept. It is sorted by class, so they are stratified."""
    return np.linspace(0, test_images - 1, min(test_images, _MOST_EMBEDDINGS)).round().astype(np.int64)


def network_answers(network: Network, checkpoint: Path, scenes: Scenes) -> Answers:
    """Return the answers of the network that was loaded from `checkpoint`, computed in fp32."""

    @torch.no_grad()
    def ask() -> Answers:
        device = training_device()
        device.place(network).eval()
        kept = torch.zeros(len(scenes.test), dtype=torch.bool)
        kept[embedded_positions(len(kept))] = True
        logits, embeddings = [], []
        batches = scenes.batches(scenes.test, network.preprocess.size, _BATCH)
        for pixels, keep in zip(batches, kept.split(_BATCH), strict=True):
            outputs = network.outputs(device.images(pixels))
            logits.append(outputs.logits.cpu())
            embeddings.append(outputs.embedding.flatten(1).cpu()[keep])
        return _from_logits(torch.cat(logits), torch.cat(embeddings))

    return _kept(checkpoint.with_suffix(".answers"), fingerprint(sha256_file(checkpoint), scenes.key), ask)


def variant_answers(bundle: Bundle, variant: Variant, path: Path, scenes: Scenes) -> Answers:
    """Return an exported file's answers, which are kept at `path`. Raises UnavailableError if it cannot run here."""

    def ask() -> Answers:
        with Classifier(bundle, variant.backend, variant.precision) as classifier:
            logits = classifier.logits([scenes.samples[index].path for index in scenes.test])
        return _from_logits(torch.from_numpy(logits), torch.empty(0))

    return _kept(path, fingerprint(variant.sha256, scenes.key), ask)


def _from_logits(logits: torch.Tensor, embeddings: torch.Tensor) -> Answers:
    return Answers(logits.argmax(1).numpy(), logits.softmax(1).amax(1).numpy(), embeddings.numpy())


def _kept(path: Path, key: str, ask: Callable[[], Answers]) -> Answers:
    if has_card(path):
        tensors, card = load_tensors(path, _Card)
        if card.key == key:
            return Answers(**{name: value.numpy().copy() for name, value in tensors.items()})
    answers = ask()
    save_tensors(path, {name: torch.from_numpy(value) for name, value in answers._asdict().items()}, _Card(key=key))
    return answers
