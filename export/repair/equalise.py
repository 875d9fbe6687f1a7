"""Equalisation (after Nagel et al., 2019)."""

import torch
from torch import Tensor, fx

from ...distill.device import CPU_FP32
from ..calibration import Calibration
from .graph import Graph

# Room above a channel's largest calibration value, and the most that a nearly dead channel is raised.
_HEADROOM = 1.5
_MOST_GAIN = 32
_BATCH = 8


@torch.no_grad()
def equalise(graph: Graph, calibration: Calibration) -> None:
    """Raise the faint channels of tensors between two convolutions, and lower the next weights to match.

    A tensor's channels share 256 levels, so a faint one gets few. The float model's outputs do not change, except
    that a ReLU6 now clips a raised channel, well above what calibration saw in it.
    """
    chains = list(graph.chains())
    peaks = {between: torch.tensor(0.0) for _, between, _ in chains}

    def record(node: fx.Node, value: Tensor) -> Tensor:
        if node in peaks:
            peaks[node] = torch.maximum(peaks[node], value.abs().amax((0, 2, 3)))
        return value

    for images in calibration.batches(_BATCH):
        graph.run(CPU_FP32.images(images), record)
    for first, between, second in chains:
        weight = graph.tensor(second.args[1])
        room = peaks[between].max() / peaks[between].clamp_min(1e-12)
        gain = room / _HEADROOM
        if graph.is_depthwise(second):
            shape = (-1, 1, 1, 1)
        elif weight.shape[1] == len(room):
            # These weights share a grid across input channels, so the imbalance is split between the two sides.
            shape = (1, -1, 1, 1)
            use = (weight.abs() / weight.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)).amax((0, 2, 3))
            gain = torch.minimum(gain, (room * use).sqrt())
        else:
            continue
        gain = gain.clamp(1, _MOST_GAIN)
        graph.tensor(first.args[1]).mul_(gain.view(-1, 1, 1, 1))
        graph.tensor(first.args[2]).mul_(gain)
        weight.div_(gain.view(shape))
