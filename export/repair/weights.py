"""Rounding weights with the calibration images in view, so that little of the error reaches each layer's output."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, fx

from ...distill.device import CPU_FP32
from ..calibration import Calibration
from ..rounding import Grid
from .graph import Graph, kind

_BATCH = 8
# Of the mean variance. It keeps a layer with more channels than samples from fitting the sample.
_DAMPING = 0.02


@torch.no_grad()
def round_weights(graph: Graph, calibration: Calibration, grid: Grid) -> None:
    """Round each convolution's weights to the grid, and shift its bias by the mean error that this causes."""
    convolutions = [node for node in graph.weighted() if kind(node) == "conv2d"]
    pointwise = {node for node in convolutions if graph.is_pointwise(node)}
    inputs, mixed = ({node.args[0] for node in nodes} for nodes in (convolutions, pointwise))
    means: dict[object, Any] = defaultdict(float)
    products: dict[object, Any] = defaultdict(float)
    origins: dict[object, Tensor] = {}

    def record(node: fx.Node, value: Tensor) -> Tensor:
        if node in inputs:
            means[node] += value.sum(0, keepdim=True) / len(calibration)
        if node in mixed:
            # Less a mean near the true one, so that fp32 keeps a small variance beside a large mean.
            rows = (value - origins.setdefault(node, value.mean((0, 2, 3), keepdim=True))).movedim(1, 3).flatten(0, 2)
            products[node] += rows.T @ rows * (len(value) / len(rows) / len(calibration))
        return value

    for images in calibration.batches(_BATCH):
        graph.run(CPU_FP32.images(images), record)
    for node in convolutions:
        weight, mean = graph.tensor(node.args[1]), means[node.args[0]]
        if node in pointwise:
            centre = (mean - origins[node.args[0]]).mean((0, 2, 3))
            covariance = products[node.args[0]] - centre.outer(centre)
            rounded = round_in_turn(weight.flatten(1), covariance, grid.levels).view_as(weight)
        else:
            rounded = torch.from_numpy(grid.round(weight.detach().numpy()))
        # A convolution is linear, so the mean error is its response to the mean input.
        shift = node.target(mean, rounded - weight, None, *node.args[3:])  # type: ignore[operator]
        graph.tensor(node.args[2]).sub_(shift.mean((0, 2, 3)))
        weight.copy_(rounded)


def round_in_turn(weight: Tensor, covariance: Tensor, levels: float) -> Tensor:
    """Round O x I weights one input at a time, and let the inputs still to come make up for each error.

    This is GPTQ (Frantar et al., 2023), given the inputs' I x I covariance, with the liveliest inputs first.
    """
    order = covariance.diagonal().argsort(descending=True)
    covariance = covariance[order][:, order].double()
    covariance.diagonal().add_(_DAMPING * covariance.diagonal().abs().mean() + 1e-12)
    spread = torch.linalg.cholesky(covariance.inverse(), upper=True).float()
    step = weight.abs().amax(1).clamp_min(1e-30) / levels
    exact = weight.T[order] / step
    steps, most = exact.clone(), math.floor(levels)
    for at in range(len(steps)):
        # The largest weight sets the grid, so it stays as it is.
        rounded = torch.where(exact[at].abs() > levels - 1e-3, exact[at], steps[at].round().clamp(-most, most))
        steps[at + 1 :].addr_(spread[at, at + 1 :] / spread[at, at], rounded - steps[at])
        steps[at] = rounded
    return (steps[order.argsort()] * step).T
