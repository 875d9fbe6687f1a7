"""Pairing the stage maps of two networks."""

from contextlib import AbstractContextManager

import torch.nn.functional as F
from torch import Tensor

from ..device import Device
from ..network import STRIDES, Outputs
from ..settings import Whole
from .base import Loss, LossOptions


class MapOptions(LossOptions, frozen=True, kw_only=True):
    """The options of a loss on several stages."""

    strides: tuple[int, ...] = STRIDES
    #: Maps are averaged down to at most this many positions a side. 0 leaves them whole, as the papers do.
    max_side: Whole = 0

    def __post_init__(self) -> None:
        if not self.strides or not set(self.strides) <= set(STRIDES):
            raise ValueError(f"strides must be some of {list(STRIDES)}, not {list(self.strides)}")


class MapLoss[O: MapOptions](Loss[O]):
    """A loss on several stages, at the sides at which the two networks' maps can be compared."""

    def __init__(self, options: O, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.sides = paired_sides(student, teacher, options.strides, options.max_side)


def paired_sides(
    student: Outputs, teacher: Outputs, strides: tuple[int, ...] = STRIDES, max_side: int = 0
) -> dict[int, int]:
    """Return, for each of these strides at which both networks have a map, the side at which to compare them."""
    sides = {
        stride: min(side := min(each.shape[2] for each in maps), max_side or side)
        for stride in sorted(strides)
        if len(maps := [each.stages[stride] for each in (student, teacher) if is_map(each.stages.get(stride))]) == 2
    }
    if not sides:
        raise ValueError(
            f"the two networks share no stage of stride {', '.join(map(str, strides))}; "
            "use two CNNs that are not cut short of that, or --method kd"
        )
    return sides


def pooled(stage: Tensor, side: int) -> Tensor:
    """Average an N x C x H x W map down to side x side."""
    if stage.shape[2] % side:
        return F.adaptive_avg_pool2d(stage, side)
    # On CUDA, only this kind has a gradient that is the same each time.
    return stage if stage.shape[2] == side else F.avg_pool2d(stage, stage.shape[2] // side)


def precision_of(stage: Tensor) -> AbstractContextManager[object]:
    """Return the context in which an adapter runs as narrow as the student that made `stage`."""
    return Device(stage.device, stage.dtype).arithmetic()


def is_map(stage: object) -> bool:
    """Tell an N x C x H x W map from a transformer's tokens."""
    return isinstance(stage, Tensor) and stage.ndim == 4 and stage.shape[2] == stage.shape[3]
