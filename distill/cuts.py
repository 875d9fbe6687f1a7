"""Smaller networks cut from a pretrained one, and their names, such as `resnet18.tv_in1k,blocks=2-2-1,width=0.5`."""

import re
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from timm.models import EfficientNet, ResNet
from torch import Tensor, nn

from ..runtime.errors import CckdError

_NAME = re.compile(r"([^,]*)(?:,blocks=([1-9]\d*(?:-[1-9]\d*)*))?(?:,width=(0?\.\d*[1-9]\d*|1(?:\.0*)?))?")
# INT8 kernels work on this many channels at once.
_CHANNEL_STEP = 16
# The stages up to this stride hold few weights, and recipes freeze them, so they could not heal.
_WHOLE_STRIDE = 4


class Cut(NamedTuple):
    """What is left of a timm network."""

    base: str
    #: How many blocks each stage keeps, from its start. Later stages go. Empty keeps all.
    blocks: tuple[int, ...] = ()
    #: The share of the channels inside each block that stay. Those between blocks all do.
    width: float = 1.0

    @classmethod
    def parse(cls, arch: str) -> Self:
        """Read an architecture's name. A plain timm name cuts nothing."""
        if not (found := _NAME.fullmatch(arch)):
            raise CckdError(
                f"Cannot read the architecture '{arch}'. Write it like resnet18,blocks=2-2-1,width=0.5, with at "
                "least one block a stage, and a width above 0 and at most 1. Either part may be left out."
            )
        return cls(found[1], tuple(map(int, found[2].split("-"))) if found[2] else (), float(found[3] or 1))

    def __str__(self) -> str:
        blocks = f",blocks={'-'.join(map(str, self.blocks))}" if self.blocks else ""
        return self.base + blocks + (f",width={self.width:g}" if self.width < 1 else "")

    def apply(self, body: Any) -> None:
        """Cut the network in place. The shapes that result do not depend on its weights."""
        if not self.blocks and self.width == 1:
            return
        if not (depths := [len(stage) for stage in stages_of(body)]):
            raise CckdError(f"Cannot cut {self.base}. Only networks like ResNet or MobileNetV2 can be cut.")
        if len(self.blocks) > len(depths) or any(kept > has for kept, has in zip(self.blocks, depths, strict=False)):
            raise CckdError(f"Cannot make {self}: the whole network has blocks={'-'.join(map(str, depths))}.")
        if self.blocks:
            _shorten(body, self.blocks)
        if self.width < 1:
            for stage in stages_of(body)[stage_count(body, _WHOLE_STRIDE) :]:
                for block in stage:
                    self._narrow(block)

    def _narrow(self, block: nn.Module) -> None:
        parts = [each for name, each in block.named_children() if name != "downsample" and list(each.parameters())]
        convolutions = [each for each in parts if isinstance(each, nn.Conv2d)]
        simple = all(isinstance(each, nn.Conv2d | nn.BatchNorm2d) for each in parts)
        if not simple or any(each.groups not in (1, each.in_channels) for each in convolutions):
            raise CckdError(f"Cannot narrow {self.base}, whose blocks have attention or groups. Leave out the width.")
        mixing = [parts.index(each) for each in convolutions if each.groups == 1]
        for first, last in pairwise(mixing):
            _drop_channels(parts[first:last], parts[last], self.width)


def stages_of(body: Any) -> list[nn.Sequential]:
    """List a network's runs of blocks. There are none in a kind of network that cannot be cut."""
    if isinstance(body, ResNet):
        return [stage for stage in (body.layer1, body.layer2, body.layer3, body.layer4) if len(stage)]
    return list(body.blocks) if isinstance(body, EfficientNet) else []


def stage_count(body: Any, stride: int) -> int:
    """Count the stages that work at this stride or a finer one."""
    ends = {body.get_submodule(each["module"]) for each in body.feature_info if each["reduction"] <= stride}
    return max((count for count, stage in enumerate(stages_of(body), 1) if stage in ends), default=0)


def _shorten(body: Any, blocks: tuple[int, ...]) -> None:
    stages = stages_of(body)
    for stage, kept in zip(stages, blocks, strict=False):
        del stage[kept:]
    if not (lost := stages[len(blocks) :]):
        return
    body.feature_info = [each for each in body.feature_info if body.get_submodule(each["module"]) not in lost]
    entry: Any = lost[0][0]
    opening = next(each for each in entry.modules() if isinstance(each, nn.Conv2d))
    if isinstance(body, ResNet):
        body.num_features = opening.in_channels
        for stage in lost:
            del stage[:]
    else:
        # These stages end in a few linear channels. The next block's first layer is a trained way to widen them.
        body.conv_head, body.bn2, body.num_features = opening, entry.bn1, opening.out_channels
        del body.blocks[len(blocks) :]
    body.head_hidden_size = body.num_features
    body.reset_classifier(body.num_classes)


def _spread(norm: Any) -> Tensor:
    """Return each channel's standard deviation after a batch norm and a ReLU, if its input is Gaussian."""
    quantiles = torch.special.ndtri(torch.linspace(0.01, 0.99, 50))[:, None]
    scale = norm.weight * (norm.running_var / (norm.running_var + norm.eps)).sqrt()
    return (norm.bias + quantiles * scale).relu().std(0)


@torch.no_grad()
def _drop_channels(makers: list[Any], reader: Any, width: float) -> None:
    """Keep the channels that matter most to `reader`: by their spread, times the weight with which it reads them."""
    count = max(round(reader.in_channels * width / _CHANNEL_STEP), 1) * _CHANNEL_STEP
    if count >= reader.in_channels:
        return
    importance = _spread(makers[-1]) * reader.weight.transpose(0, 1).flatten(1).norm(dim=1)
    kept = importance.topk(count).indices.sort().values
    for layer in makers:
        for name, value in (*layer.named_parameters(), *layer.named_buffers()):
            if value.ndim:
                setattr(layer, name, nn.Parameter(value[kept]) if isinstance(value, nn.Parameter) else value[kept])
        if isinstance(layer, nn.BatchNorm2d):
            layer.num_features = count
        else:
            layer.out_channels = count
            if layer.groups > 1:
                layer.in_channels = layer.groups = count
    reader.weight, reader.in_channels = nn.Parameter(reader.weight[:, kept].contiguous()), count
