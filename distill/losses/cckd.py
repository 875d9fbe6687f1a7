"""Class-centre knowledge distillation (Liu Xiao et al., 2023, DOI 10.12082/dqxxkx.2023.220781).

Each channel of a map is a unit vector f over its P positions. Under the kernel (x . y)^2, the centre of a class is the
P x P mean of f f^T over the channels of its images, and the loss is the squared distance between the two networks'.
"""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor

from .. import ranks
from ..network import Outputs
from ..settings import Amount
from .base import Targets
from .kernel import as_target, centre_distances, image_distances, unit_channels
from .maps import MapLoss, MapOptions, pooled

_TINY = 1e-12


def class_center_loss(student_map: Tensor, teacher_map: Tensor, labels: Tensor) -> Tensor:
    """Return the paper's Eq. 3, summed over the classes in the batch as in Eq. 5, for one stage.

    Args:
        student_map: N x C_s x H x W.
        teacher_map: N x C_t x H' x W'. It is interpolated to H x W, and the channel counts need not match.
        labels: N class indices.

    A channel of zeros stays zero. There are no other safeguards: for training, use the method `cckd`.
    """
    if student_map.ndim != 4 or teacher_map.ndim != 4 or not len(student_map) == len(teacher_map) == len(labels):
        shapes = ", ".join(str(tuple(each.shape)) for each in (student_map, teacher_map, labels))
        raise ValueError(f"Expected two N x C x H x W maps and N labels, not {shapes}.")
    with torch.autocast(student_map.device.type, enabled=False):
        student = unit_channels(student_map)
        teacher = unit_channels(F.interpolate(teacher_map.to(student.dtype), student_map.shape[2:], mode="bilinear"))
        return centre_distances(student, teacher, labels).sum()


class CckdOptions(MapOptions, frozen=True, kw_only=True):
    weight: Amount = 50.0
    #: No channel is divided by less than this share of its map's RMS channel norm.
    norm_floor: Amount = 0.05
    #: The paper's Eq. 4 keeps only the pairs of channels that come from one image.
    equation: Literal[3, 4] = 3
    #: The weight of the spread within each class. At 1, the loss is the mean distance between single images.
    within: Annotated[float, Meta(ge=0, le=1)] = 0.0


class Cckd(MapLoss[CckdOptions]):
    """The method `cckd`: Eq. 3 over the stages, made safe to train with. Centres are taken over all ranks.

    Many channels are zero on a given image, and the gradient of x / |x| has no bound there. So norms have a floor,
    each image's matrix is scaled to unit trace, which dead channels would lower, and classes are averaged, not summed.
    """

    Options = CckdOptions

    def __init__(self, options: CckdOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        if options.equation == 4 and options.within:
            raise ValueError("`within` belongs to equation 3")

    def targets(self, teacher: Outputs) -> Targets:
        return {key: value for at in self.sides for key, value in as_target(self._units(teacher, at), at).items()}

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        labels, targets = ranks.gather(labels), {key: ranks.gather(value) for key, value in targets.items()}
        return torch.stack(
            [self._stage_loss(ranks.gather(self._units(student, at)), targets, at, labels) for at in self.sides]
        ).sum()

    def _stage_loss(self, units: Tensor, targets: Targets, stride: int, labels: Tensor) -> Tensor:
        same = (labels[:, None] == labels).float()
        sizes = same.sum(1)
        # Weighed by these, every class counts once.
        shares = 1 / sizes / (1 / sizes).sum()
        if self.options.equation == 4:
            return image_distances(units, targets, stride) @ (shares / sizes)
        if (matrices := targets.get(f"matrix{stride}")) is None:
            loss = centre_distances(units, targets[f"units{stride}"], labels).mean()
        else:
            gaps = (same / sizes[:, None]) @ (units.mT @ units - matrices).flatten(1)
            loss = gaps.square().sum(1) @ shares
        within = self.options.within
        return loss.lerp(image_distances(units, targets, stride) @ shares, within) if within else loss

    def _units(self, outputs: Outputs, stride: int) -> Tensor:
        """Return a stage as N x C x P vectors, scaled so that each image's X^T X has unit trace."""
        vectors = pooled(outputs.stages[stride], self.sides[stride]).float().flatten(2)
        squares = vectors.square().sum(2, keepdim=True)
        floor = self.options.norm_floor**2 * squares.mean(1, keepdim=True).detach() + _TINY
        floored = torch.maximum(squares, floor)
        trace = (squares / floored).sum(1, keepdim=True).clamp_min(1)
        return vectors * (floored * trace).rsqrt()


LOSS = Cckd
