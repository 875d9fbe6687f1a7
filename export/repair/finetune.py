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
# Of each tensor's RMS value: folded weights differ in scale by orders of magnitude. With no batch norms left to
# steady it, a MobileNetV4 diverges at ten times this.
_RATE = 1e-4
_ROUNDED = {"conv2d", "add", "mul", "adaptive_avg_pool2d", "mean", "relu", "relu6", "hardtanh", "gelu", *SATURATION}
_FUSED = {"relu", "relu6", "hardtanh"}


def finetune(graph: Graph, mentor: nn.Module, calibration: Calibration, steps: int) -> None:
    """Train the graph, with its activations rounded, to give the mentor's logits on training images.

    Weights stay exact: each format has its own grid for them, and bias correction mends most of that error.
    """
    rounded = {
        node.name: node
        for node in graph.module.graph.nodes
        if kind(node) in _ROUNDED and not {kind(user) for user in node.users} <= _FUSED
    }
    ranges = _ranges(graph, rounded, calibration)
    scenes, rng = calibration.scenes, np.random.default_rng(calibration.seed)

    def simulate(node: fx.Node, value: Tensor) -> Tensor:
        if node.name not in ranges:
            return value
        # Each format finds its own ranges afterwards. On one fixed grid, the network would learn that grid's errors.
        return torch.fake_quantize_per_tensor_affine(value, *_grid(ranges[node.name], rng.uniform(1, 1.2)), 0, 255)

    parameters = [each.requires_grad_() for each in graph.parameters()]
    optimizer = torch.optim.Adam(
        [{"params": [p], "lr": _RATE * p.detach().square().mean().sqrt().item()} for p in parameters]
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 10, (1 + math.cos(math.pi * step / steps)) / 2)
    )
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


def _grid(span: Range, stretch: float) -> tuple[float, int]:
    step = max(span[1] - span[0], 1e-12) * stretch / 255
    return step, round(-span[0] / step)
