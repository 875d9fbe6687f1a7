"""Building a timm model without asking the Hugging Face Hub about weights that are already on disk."""

from typing import Any

import timm
import torch
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError
from torch import nn


def create_model(arch: str, **settings: Any) -> nn.Module:
    """Call `timm.create_model`, and go online only for weights that the cache lacks.

    timm cannot pass `local_files_only` on, and the hub's client would check every cached file for a newer version.
    """
    random_state = torch.get_rng_state()
    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        return timm.create_model(arch, **settings)
    except LocalEntryNotFoundError:
        torch.set_rng_state(random_state)  # A run that downloads must start as its repeat will.
    finally:
        constants.HF_HUB_OFFLINE = offline
    return timm.create_model(arch, **settings)
