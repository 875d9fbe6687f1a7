"""Estimates of how long work will take on this machine, for planning within the allowance."""

from collections.abc import Callable

import torch

from ...distill.device import Device, training_device
from ...distill.network import Network
from ...runtime.timing import time_calls

_BATCH = 16
# Drawing the views, the teacher's maps, the losses and validation come on top of the network's own step.
_AROUND_A_STEP = 1.25


def training_seconds(network: Network, side: int) -> float:
    """Estimate the time that one view of this side adds to an epoch."""
    device = training_device()
    images = _images(device.place(network).train(), side, device)

    def step() -> None:
        with device.arithmetic():
            loss = network(images).float().sum()
        loss.backward()
        loss.item()

    return _AROUND_A_STEP * _seconds_an_image(step)


@torch.no_grad()
def answer_seconds(network: Network) -> float:
    """Estimate the time in which a network answers for one image."""
    device = training_device()
    images = _images(device.place(network).eval(), network.preprocess.size, device)
    with device.arithmetic():
        return _seconds_an_image(lambda: network(images).sum().item())


def _images(network: Network, size: int, device: Device) -> torch.Tensor:
    return device.images(
        torch.randint(256, (_BATCH, size, size, network.preprocess.channels), dtype=torch.uint8).numpy()
    )


def _seconds_an_image(call: Callable[[], object]) -> float:
    return min(time_calls(call, seconds=0, least_runs=2, warm_up_runs=1)) / 1000 / _BATCH
