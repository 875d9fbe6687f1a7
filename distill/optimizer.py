"""The optimiser and its learning-rate schedule."""

import math

import torch
from torch import nn

from .network import Network
from .settings import Training

_WARM_UP = 0.1


def create_optimizer(network: Network, adapters: nn.Module, settings: Training) -> torch.optim.Optimizer:
    """Optimise a network and its losses' adapters. Each group's `factor` multiplies the scheduled rate."""
    head = network.body.get_classifier()
    fresh = {*nn.ModuleList(head if isinstance(head, tuple) else [head]).parameters(), *adapters.parameters()}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in (*network.parameters(), *adapters.parameters()):
        if parameter.requires_grad:
            factor = settings.head_rate_factor if parameter in fresh else 1.0
            groups.setdefault((factor, settings.weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    listed = [
        {"params": members, "factor": factor, "weight_decay": decay} for (factor, decay), members in groups.items()
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(listed, settings.learning_rate, settings.momentum, fused=True)
    return torch.optim.AdamW(listed, settings.learning_rate, (settings.momentum, 0.999), fused=True)


def learning_rate(settings: Training, epochs_done: float) -> float:
    """Return the rate at a point of training. It has no state, so a resumed run follows the same curve."""
    if settings.schedule == "exponential":
        return settings.learning_rate * settings.decay ** int(epochs_done)
    share = epochs_done / settings.epochs
    if share < _WARM_UP:
        return settings.learning_rate * share / _WARM_UP
    return settings.learning_rate * (1 + math.cos(math.pi * (share - _WARM_UP) / (1 - _WARM_UP))) / 2
