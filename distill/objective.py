"""A network and its losses as one module, so that DDP and the checkpoint cover the adapters too."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .device import Device
from .losses.base import Loss, Targets
from .network import Network


class Objective(nn.Module):
    """Gives the weighted terms of the loss, cross-entropy first, and the logits."""

    def __init__(self, network: Network, losses: Mapping[str, Loss], device: Device, label_smoothing: float) -> None:
        super().__init__()
        self.network, self.losses = network, nn.ModuleDict(losses)
        self._terms, self._device, self._smoothing = losses, device, label_smoothing

    def forward(
        self, images: Tensor, targets: Mapping[str, Targets], labels: Tensor, epoch: int
    ) -> tuple[Tensor, Tensor]:
        with self._device.arithmetic():
            outputs = self.network.outputs(images)
        terms = [F.cross_entropy(outputs.logits.float(), labels, label_smoothing=self._smoothing)]
        terms += [loss.weight(epoch) * loss(outputs, targets[name], labels) for name, loss in self._terms.items()]
        return torch.stack(terms), outputs.logits.detach()
