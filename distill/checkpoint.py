"""Checkpoints: safetensors files, so that loading one runs no code, with a JSON card in their metadata."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..runtime.errors import CckdError
from ..runtime.files import atomic_path, decode_versioned
from ..runtime.manifest import check_classes
from ..runtime.preprocess import Preprocess
from .network import Network, create_network

FORMAT = 1
_CARD, _SEEN = "cckd", "cckd.seen"


class Epoch(msgspec.Struct, frozen=True, kw_only=True):
    """One epoch's figures. Accuracies are percentages."""

    learning_rate: float
    #: The mean of each weighted term of the loss.
    terms: dict[str, float]
    train_accuracy: float
    val_loss: float
    val_accuracy: float
    images: int
    seconds: float


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a checkpoint's weights are, and how they were made."""

    format: int = FORMAT
    arch: str
    classes: list[str]
    preprocess: Preprocess
    pretrained: bool
    method: str
    #: `Scenes.key` of the data that it was trained on.
    data_key: str
    history: list[Epoch]
    seconds: float

    def __post_init__(self) -> None:
        check_classes(self.classes)


class Checkpoint(NamedTuple):
    """A trained network."""

    network: Network
    card: Card
    #: The pixel digests of the images that trained or validated it.
    seen: Tensor

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        save_tensors(path, {**self.network.body.state_dict(), _SEEN: self.seen}, self.card)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint that cckd wrote."""
    tensors, card = load_tensors(path, Card)
    if (seen := tensors.pop(_SEEN, None)) is None:
        raise CckdError(f"{path} is damaged: it has no {_SEEN}.")
    create = partial(create_network, card.arch, len(card.classes), card.preprocess.size, bands=card.preprocess.bands)
    # The meta device gives shapes and takes no memory, however large a network the card names.
    with torch.device("meta"):
        wanted = create().body.state_dict()
    if misfit := find_misfit(wanted, tensors):
        raise CckdError(f"The weights in {path} do not fit {card.arch}: {misfit}.")
    body = create().body
    body.load_state_dict(tensors)
    return Checkpoint(Network(body, card.arch, card.preprocess).eval(), card, seen)


def find_misfit(wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> str | None:
    """Describe the first difference in names or shapes between a network's state and the given one, if any."""
    for name, value in wanted.items():
        if name not in given:
            if not name.endswith("num_batches_tracked"):
                return f"{name} is missing"
        elif given[name].shape != value.shape:
            return f"{name} has the shape {tuple(given[name].shape)}, not {tuple(value.shape)}"
    return next((f"it has no {name}" for name in given if name not in wanted), None)


def has_card(path: Path) -> bool:
    """Tell a checkpoint of cckd's from any other file."""
    try:
        with safe_open(path, "pt") as file:
            return _CARD in (file.metadata() or {})
    except OSError, SafetensorError:
        return False


def save_tensors(path: Path, tensors: dict[str, Tensor], card: msgspec.Struct) -> None:
    """Write tensors and a card that has a `format` number."""
    plain = {
        name: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in tensors.items()
    }
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(plain, {_CARD: msgspec.json.encode(card).decode()}))


def read_card[C](path: Path, kind: type[C]) -> C:
    """Read the card that `save_tensors` wrote, without the tensors."""
    if not has_card(path):
        raise CckdError(f"{path} is {'damaged, or is not a checkpoint of cckd' if path.exists() else 'missing'}.")
    with safe_open(path, "pt") as file:
        return decode_versioned(file.metadata()[_CARD], kind, FORMAT, path)


def load_tensors[C](path: Path, kind: type[C]) -> tuple[dict[str, Tensor], C]:
    """Read all that `save_tensors` wrote."""
    card = read_card(path, kind)
    return safetensors.torch.load_file(path), card


def progress_path(checkpoint: Path) -> Path:
    """Return where the state of training is kept until `checkpoint` is finished."""
    return checkpoint.with_suffix(".progress.safetensors")
