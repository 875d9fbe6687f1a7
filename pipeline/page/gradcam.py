"""Grad-CAM (Selvaraju et al., 2017) at each stage of a network."""

import numpy as np
import torch
from numpy.typing import NDArray

from ...distill.device import CPU_FP32
from ...distill.network import Network
from ...distill.scenes import Indices
from ...runtime.preprocess import Pixels


def grad_cam(network: Network, pixels: Pixels, labels: Indices) -> dict[int, NDArray[np.float32]]:
    """Return, by stride, N x H x W maps of the evidence for each image's label, each scaled to a peak of 1.

    A network whose stages are not maps, such as a plain ViT, gives none.
    """
    with torch.enable_grad():
        outputs = CPU_FP32.place(network).eval().outputs(CPU_FP32.images(pixels).float().requires_grad_())
        stages = {stride: stage for stride, stage in sorted(outputs.stages.items()) if stage.ndim == 4}
        if not stages:
            return {}
        evidence = outputs.logits.gather(1, torch.from_numpy(labels)[:, None]).sum()
        gradients = torch.autograd.grad(evidence, list(stages.values()), materialize_grads=True)
    channels = 3 if getattr(network.body, "output_fmt", "NCHW") == "NHWC" else 1
    maps = {}
    for (stride, stage), gradient in zip(stages.items(), gradients, strict=True):
        weights = gradient.movedim(channels, 1).mean((2, 3), keepdim=True)
        heat = (weights * stage.detach().movedim(channels, 1)).sum(1).relu()
        maps[stride] = (heat / heat.amax((1, 2), keepdim=True).clamp(min=torch.finfo().tiny)).numpy()
    return maps
