"""Equalisation (after Nagel et al., 2019), and correction of the bias that rounded weights bring."""

import torch
from torch import Tensor, fx

from ...distill.device import CPU_FP32
from ..calibration import Calibration
from ..rounding import Grid
from .graph import Graph, kind

# Room above a channel's largest calibration value, and the most that a nearly dead channel is raised.
_HEADROOM = 1.5
_MOST_GAIN = 32
_BIAS_IMAGES = 64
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


@torch.no_grad()
def correct_bias(graph: Graph, calibration: Calibration, grid: Grid) -> None:
    """Round each convolution's weights to the grid, and shift its bias by the mean error that this causes."""
    convolutions = [node for node in graph.weighted() if kind(node) == "conv2d"]
    inputs = {node.args[0]: torch.tensor(0.0) for node in convolutions}

    def record(node: fx.Node, value: Tensor) -> Tensor:
        if node in inputs:
            inputs[node] = inputs[node] + value.sum(0, keepdim=True) / min(len(calibration), _BIAS_IMAGES)
        return value

    for images in calibration.batches(_BATCH, _BIAS_IMAGES):
        graph.run(CPU_FP32.images(images), record)
    for node in convolutions:
        weight = graph.tensor(node.args[1])
        error = torch.from_numpy(grid.round(weight.detach().numpy())) - weight
        weight.add_(error)
        # A convolution is linear, so the mean error is its response to the mean input.
        graph.tensor(node.args[2]).sub_(node.target(inputs[node.args[0]], error, None, *node.args[3:]).mean((0, 2, 3)))  # type: ignore[operator]
