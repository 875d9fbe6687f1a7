"""A timm model with its normalisation, and access to its stages."""

import difflib
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn

from ..runtime.backends.base import Logits
from ..runtime.errors import CckdError
from ..runtime.preprocess import IMAGENET_MEAN, IMAGENET_STD, BandRule, Pixels, Preprocess
from .cuts import Cut
from .device import CPU_FP32, Device
from .hub import create_model

STRIDES = (4, 8, 16, 32)
# In a smaller window, the last stage sees more padding than image.
_LEAST_CELLS = 3


class Outputs(NamedTuple):
    """What a network makes of a batch."""

    #: N x classes.
    logits: Tensor
    #: N x D: the pooled vector that enters the last layer.
    embedding: Tensor
    #: N x C x H x W maps, by stride.
    stages: dict[int, Tensor]
    #: The same maps before their last ReLU, for the stages that end in one. Only a teacher's outputs have them.
    before_relu: dict[int, Tensor] = {}  # noqa: RUF012
    #: What enters the head, before pooling.
    features: Tensor | None = None


class Network(nn.Module):
    """Takes N x channels x H x W pixels from 0 to 255, of any type, and gives logits."""

    mean: Tensor
    scale: Tensor

    def __init__(self, body: nn.Module, arch: str, preprocess: Preprocess) -> None:
        super().__init__()
        self.body: Any = body
        self.arch = arch
        self.preprocess = preprocess
        self.register_buffer("mean", 255 * torch.tensor(preprocess.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor(preprocess.std).view(1, -1, 1, 1)), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.body(self._normalised(image))

    def _normalised(self, image: Tensor) -> Tensor:
        return (image.float() - self.mean) * self.scale

    def stage_modules(self) -> dict[int, nn.Module]:
        """Return the module that ends each stage, by stride."""
        stages = getattr(self.body, "feature_info", [])
        return {
            stage["reduction"]: self.body.get_submodule(stage["module"])
            for stage in getattr(stages, "info", stages)
            if stage["reduction"] in STRIDES
        }

    def outputs(self, image: Tensor, before_relu: bool = False) -> Outputs:
        """Run the network, and keep its embedding and stages as well as its logits."""
        stages: dict[int, Tensor] = {}
        inputs: dict[int, Tensor] = {}
        rectified: dict[int, Tensor] = {}
        with ExitStack() as hooks:
            for stride, module in self.stage_modules().items():
                hooks.enter_context(
                    module.register_forward_hook(lambda _, __, out, at=stride: stages.update({at: out}))
                )
                if before_relu and (relus := [each for each in module.modules() if isinstance(each, nn.ReLU)]):
                    # The ReLU may work in place.
                    hooks.enter_context(
                        relus[-1].register_forward_pre_hook(lambda _, x, at=stride: inputs.update({at: x[0].clone()}))
                    )
                    hooks.enter_context(
                        relus[-1].register_forward_hook(lambda _, __, out, at=stride: rectified.update({at: out}))
                    )
            features = self.body.forward_features(self._normalised(image))
        early = {at: inputs[at] for at in inputs if rectified[at] is stages[at]}
        return Outputs(*self.head(features), stages, early, features)

    def head(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the embedding that the network makes of `Outputs.features`."""
        embeddings: list[Tensor] = []
        with ExitStack() as hooks:
            head = self.body.get_classifier()
            for layer in head if isinstance(head, tuple) else (head,):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: embeddings.append(x[0])))
            logits = self.body.forward_head(features)
        return logits, embeddings[0].mean((2, 3)) if embeddings[0].ndim == 4 else embeddings[0]

    @torch.no_grad()
    def probe(self, size: int | None = None) -> Outputs:
        """Return the outputs for two blank images, to learn their shapes. It leaves the network in eval mode."""
        size, channels = size or self.preprocess.size, self.preprocess.channels
        try:
            return self.eval().outputs(torch.zeros(2, channels, size, size, device=self.mean.device), before_relu=True)
        except (RuntimeError, AssertionError) as error:
            raise CckdError(f"{self.arch} cannot take {size} px images: {error}") from error

    def window(self, share: float) -> int:
        """Return `window_side` of the input, or all of it if the network takes no other size, as a ViT does."""
        if (side := window_side(self.preprocess.size, share)) < self.preprocess.size:
            with suppress(CckdError):
                self.probe(side)
                return side
        return self.preprocess.size

    def freeze(self, stride: int, depthwise: bool = False) -> None:
        """Stop training the stage of this stride and all before it, which spares their backward pass.

        A first layer that was adapted to another channel count has yet to learn its bands, so then no stage is frozen.
        `depthwise` also freezes every depthwise convolution. On a CPU, their gradients are a third of ConvNeXt's step.
        """
        for module in self.body.modules():
            if depthwise and isinstance(module, nn.Conv2d) and module.groups == module.in_channels > 1:
                module.requires_grad_(False)
        if self.preprocess.channels == 3 and (last := self.stage_modules().get(stride)):
            inside = set(last.modules())
            modules = list(self.body.modules())
            for module in modules[: max(at for at, module in enumerate(modules) if module in inside) + 1]:
                for parameter in module.parameters(recurse=False):
                    parameter.requires_grad_(False)


def window_side(size: int, share: float) -> int:
    """Return the side of a view that shows about this share of an input, in whole cells of the last stage."""
    cell = STRIDES[-1]
    return min(cell * max(round(share * size / cell), _LEAST_CELLS), size) if share < 1 else size


def preprocess_for(arch: str, size: int) -> Preprocess:
    """Return the pre-processing that a timm architecture's weights expect, at this size."""
    arch = Cut.parse(arch).base
    if not timm.is_model(arch):
        near = difflib.get_close_matches(arch, timm.list_models())
        hint = f"Did you mean {' or '.join(near)}?" if near else "Give the name of a timm model, such as resnet18."
        raise CckdError(f"Unknown architecture '{arch}'. {hint}")
    try:
        weights = timm.models.get_pretrained_cfg(arch)
    except RuntimeError as error:
        raise CckdError(f"Unknown weights '{arch}': {error}") from error
    mean, std = (weights.mean, weights.std) if weights else (IMAGENET_MEAN, IMAGENET_STD)
    return Preprocess.rgb(size, tuple(mean), tuple(std))


def create_network(arch: str, classes: int, size: int, pretrained: bool = False, bands: BandRule = "RGB") -> Network:
    """Build a timm model by name, or a `Cut` of one. If its pretrained weights cannot be had, that is an error.

    For more than three bands, timm repeats the first layer's red, green and blue weights. For one, it sums them.
    """
    preprocess, cut = preprocess_for(arch, size).with_bands(bands), Cut.parse(arch)
    try:
        body = create_model(cut.base, pretrained=pretrained, num_classes=classes, in_chans=preprocess.channels)
    except Exception as error:  # The hub's client raises many unrelated types.
        if not pretrained:
            raise
        raise CckdError(
            f"Cannot get the pretrained weights of {cut.base}: {error}\n"
            "Check the connection to huggingface.co, or pass --no-pretrained to start from random weights."
        ) from error
    cut.apply(body)
    return Network(body, arch, preprocess)


@torch.no_grad()
def predict_logits(network: nn.Module, batches: Iterable[Pixels], device: Device = CPU_FP32) -> Logits:
    """Run a network that is on `device`, in eval mode, over batches of images."""
    network.eval()
    with device.arithmetic():
        return np.concatenate([network(device.images(batch)).float().cpu().numpy() for batch in batches])
