"""From a model file, cckd's own or the user's, to the Source that export works on."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..distill.checkpoint import load_checkpoint
from ..distill.network import Network, preprocess_for
from ..runtime.errors import CckdError
from ..runtime.files import sha256_file
from ..runtime.preprocess import Preprocess
from .foreign_onnx import adopt_onnx, fixed_size, read_onnx
from .foreign_weights import load_foreign_weights
from .source import Source

log = logging.getLogger(__name__)

_USUAL_SIZE = 224


def checkpoint_source(path: Path) -> Source:
    """Load one of cckd's checkpoints, which knows its own classes and pre-processing."""
    network, card, _ = load_checkpoint(path)
    return Source(card.arch, card.classes, card.preprocess, network, sha256_file(path))


def foreign_source(
    path: Path,
    classes: list[str],
    opset: int,
    arch: str | None = None,
    image_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    crop: float | None = None,
) -> Source:
    """Load a state dict, a safetensors file or an ONNX graph. What is not given is as for ImageNet, and is logged."""

    def settings(usual: Preprocess) -> Preprocess:
        try:
            chosen = Preprocess.rgb(image_size or usual.size, tuple(mean or usual.mean), tuple(std or usual.std), crop)
        except ValueError as error:
            raise CckdError(f"Cannot export {path}: {error}.") from error
        if max(*chosen.mean, *chosen.std) > 1:
            raise CckdError(f"Cannot export {path}: give the mean and std for pixels from 0 to 1, as in torchvision.")
        log.info("Running %s at %d px, with mean %s and std %s.", path.name, chosen.size, chosen.mean, chosen.std)
        return chosen

    if path.suffix.lower() == ".onnx":
        graph = read_onnx(path)
        preprocess = settings(Preprocess.rgb(fixed_size(graph) or _USUAL_SIZE))
        return Source(
            arch or path.stem, classes, preprocess, adopt_onnx(graph, path, preprocess, opset), sha256_file(path)
        )
    if not arch:
        raise CckdError(f"{path} does not say what network it is. Name it with --arch, such as --arch resnet18.")
    body, library = load_foreign_weights(path, arch, len(classes))
    name = arch.rpartition(":")[2]
    preprocess = settings(preprocess_for(name, _USUAL_SIZE) if library == "timm" else Preprocess.rgb(_USUAL_SIZE))
    return Source(name, classes, preprocess, Network(body, name, preprocess).eval(), sha256_file(path))
