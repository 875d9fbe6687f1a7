"""A short quantization-aware fine-tune, taught by the FP32 model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from tqdm import trange

from ...distill.device import CPU_FP32
from ...distill.views import turn
from ..calibration import Calibration
from ..ranges import SATURATION, Range, Ranges
from .graph import Graph, kind

_BATCH = 16
# Of each tensor's RMS value: folded weights differ in scale by orders of magnitude.
_RATE = 1e-3
# The coarsest grid among the formats, so that one fine-tune serves them all.
_LEVELS = 64
_ROUNDED = {"conv2d", "add", "mul", "adaptive_avg_pool2d", "mean", "relu", "relu6", "hardtanh", "gelu", *SATURATION}
_FUSED = {"relu", "relu6", "hardtanh"}


def finetune(graph: Graph, mentor: nn.Module, calibration: Calibration, steps: int) -> None:
    """Train the graph, with weights and activations rounded, to give the mentor's logits on training images."""
    rounded = {
        node.name: node
        for node in graph.module.graph.nodes
        if kind(node) in _ROUNDED and not {kind(user) for user in node.users} <= _FUSED
    }
    grids = {name: _grid(span) for name, span in _ranges(graph, rounded, calibration).items()}
    levels = {node.args[1]: 127 if graph.is_depthwise(node) else _LEVELS for node in graph.weighted()}

    def simulate(node: fx.Node, value: Tensor) -> Tensor:
        if node in levels:
            return _round_weights(value, levels[node])
        return torch.fake_quantize_per_tensor_affine(value, *grids[node.name], 0, 255) if node.name in grids else value

    parameters = [each.requires_grad_() for each in graph.parameters()]
    optimizer = torch.optim.Adam(
        [{"params": [p], "lr": _RATE * p.detach().square().mean().sqrt().item()} for p in parameters]
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 10, (1 + math.cos(math.pi * step / steps)) / 2)
    )
    scenes, rng = calibration.scenes, np.random.default_rng(calibration.seed)
    for step in trange(steps, desc="Fine-tuning for INT8", leave=False, disable=None):
        pixels = scenes.read(rng.choice(scenes.train, _BATCH), calibration.size)
        images = CPU_FP32.images(np.ascontiguousarray(turn(pixels, step % 8)))
        with torch.no_grad():
            wanted = mentor(images)
        optimizer.zero_grad()
        F.mse_loss(graph.run(images, simulate), wanted).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        for node, count in levels.items():
            graph.tensor(node).copy_(_round_weights(graph.tensor(node), count))


def _ranges(graph: Graph, nodes: dict[str, fx.Node], calibration: Calibration) -> dict[str, Range]:
    def observe() -> Iterator[dict[str, Any]]:
        tensors = {}

        def record(node: fx.Node, value: Tensor) -> Tensor:
            if node.name in nodes:
                tensors[node.name] = value.numpy().copy()  # The next operator may work in place.
            return value

        for images in calibration.batches(4):
            with torch.no_grad():
                graph.run(CPU_FP32.images(images), record)
            yield tensors

    limits = {
        name: SATURATION[reader]
        for name, node in nodes.items()
        if len(node.users) == 1 and (reader := kind(next(iter(node.users)))) in SATURATION
    }
    return Ranges(observe, limits).choose("mse")


def _grid(span: Range) -> tuple[float, int]:
    step = max(span[1] - span[0], 1e-12) / 255
    return step, round(-span[0] / step)


def _round_weights(weight: Tensor, levels: int) -> Tensor:
    """Round to the symmetric per-channel grid that every format uses. Gradients pass straight through."""
    step = weight.detach().abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp_min(1e-12) / levels
    return weight + ((weight / step).round() * step - weight).detach()
