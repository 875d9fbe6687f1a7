"""Loading the weights of a timm or torchvision classifier that was trained elsewhere."""

import pickle
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from safetensors import SafetensorError
from torch import Tensor, nn

from ..distill.checkpoint import find_misfit
from ..distill.network import preprocess_for
from ..runtime.errors import CckdError

# Where training scripts keep the weights inside a larger checkpoint, and what wrappers put before their names.
_CONTAINERS = ("state_dict", "model_state_dict", "model", "net")
_PREFIXES = ("module.", "_orig_mod.", "model.")


def load_foreign_weights(path: Path, arch: str, classes: int) -> tuple[nn.Module, str]:
    """Build `arch` in whichever of timm and torchvision the weights fit exactly. Return it and that library's name.

    "timm:NAME" or "torchvision:NAME" leaves no choice.
    """
    weights = _read_state_dict(path)
    library, _, name = arch.rpartition(":")
    builders = {}
    if library in ("", "timm") and timm.is_model(name):
        preprocess_for(name, 224)  # It refuses an unknown tag, as in resnet18.TAG.
        builders["timm"] = timm.create_model
    if library in ("", "torchvision") and name in torchvision.models.list_models(torchvision.models):
        builders["torchvision"] = torchvision.models.get_model
    if not builders:
        preprocess_for(arch, 224)  # It raises the error that suggests near names.
    misfits = []
    for library, build in builders.items():
        body = build(name, num_classes=classes)
        if misfit := find_misfit(body.state_dict(), weights):
            misfits.append(f"{library}'s {name}: {misfit}")
        else:
            body.load_state_dict(weights)
            return body.eval(), library
    raise CckdError(f"The weights in {path} do not fit with {classes} classes.\n  " + "\n  ".join(misfits))


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            content: Any = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([Namespace]):  # timm's training script stores its arguments so.
                content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise CckdError(
            f"Cannot read {path} as weights: it is damaged, or holds pickled code, which cckd never runs. "
            "Save the model with torch.save(model.state_dict(), path)."
        ) from error
    if isinstance(content, Mapping):
        content = next((content[key] for key in _CONTAINERS if isinstance(content.get(key), Mapping)), content)
    if (
        not isinstance(content, Mapping)
        or not content
        or not all(isinstance(each, Tensor) for each in content.values())
    ):
        raise CckdError(f"{path} holds no state dict, at its top or under {', '.join(_CONTAINERS)}.")
    weights = dict(content)
    while prefix := next((each for each in _PREFIXES if all(name.startswith(each) for name in weights)), None):
        weights = {name.removeprefix(prefix): value for name, value in weights.items()}
    return weights
