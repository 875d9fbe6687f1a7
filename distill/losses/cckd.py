"""Class-centre knowledge distillation (Liu Xiao et al., 2023, DOI 10.12082/dqxxkx.2023.220781).

Each channel of a map is a unit vector f over its P positions. Under the kernel (x . y)^2, the centre of a class is the
P x P mean of f f^T over the channels of its images, and the loss is the squared distance between the two networks'.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network import STRIDES, Outputs
from ..settings import Amount, Whole
from .base import Loss, LossOptions, Targets, paired_strides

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
    dtype = torch.promote_types(student_map.dtype, torch.float32)
    with torch.autocast(student_map.device.type, enabled=False):
        teacher_map = F.interpolate(teacher_map.to(dtype), student_map.shape[2:], mode="bilinear")
        student, teacher = (F.normalize(each.to(dtype).flatten(2), dim=2) for each in (student_map, teacher_map))
        return _distances(student / student.shape[1] ** 0.5, teacher / teacher.shape[1] ** 0.5, labels).sum()


def _distances(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    """Return each class's squared distance between its means of X^T X, for N x C x P tensors of matrices X."""
    distances = []
    for label in labels.unique():
        members = labels == label
        count = members.sum()
        s, t = student[members].flatten(0, 1), teacher[members].flatten(0, 1)
        if s.shape[1] <= len(s) + len(t):
            distance = (s.T @ s - t.T @ t).square().sum()
        else:  # Fewer channels than positions: the same sum, kernel by kernel.
            distance = (s @ s.T).square().sum() + (t @ t.T).square().sum() - 2 * (s @ t.T).square().sum()
        distances.append(distance / count**2)
    return torch.stack(distances)


class CckdOptions(LossOptions, kw_only=True):
    weight: Amount = 50.0
    strides: tuple[int, ...] = STRIDES
    #: Maps are averaged down to at most this many positions a side. 0 leaves them whole, as the paper does.
    max_side: Whole = 0
    #: No channel is divided by less than this share of its map's RMS channel norm.
    norm_floor: Amount = 0.05


class Cckd(Loss[CckdOptions]):
    """The method `cckd`: Eq. 3 over the stages, made safe to train with.

    Many channels are zero on a given image, and the gradient of x / |x| has no bound there. So norms have a floor,
    each image's matrix is scaled to unit trace, which dead channels would lower, and classes are averaged, not summed.
    """

    Options = CckdOptions

    def __init__(self, options: CckdOptions, student: Outputs, teacher: Outputs) -> None:
        super().__init__(options, student, teacher)
        self.sides = {
            stride: min(side := student.stages[stride].shape[2], options.max_side or side)
            for stride in paired_strides(student, teacher, options.strides)
        }

    def targets(self, teacher: Outputs) -> Targets:
        targets = {}
        for stride in self.sides:
            units = self._units(teacher, stride)
            if units.shape[2] <= units.shape[1]:
                targets[f"matrix{stride}"] = units.mT @ units
            else:
                targets[f"units{stride}"] = units
        return targets

    def forward(self, student: Outputs, targets: Targets, labels: Tensor) -> Tensor:
        # Row i averages the images of i's class, and weighs so that every class counts once.
        same = (labels[:, None] == labels).float()
        sizes = same.sum(1)
        losses = []
        for stride in self.sides:
            units = self._units(student, stride)
            if (matrices := targets.get(f"matrix{stride}")) is None:
                losses.append(_distances(units, targets[f"units{stride}"], labels).mean())
            else:
                gaps = (same / sizes[:, None]) @ (units.mT @ units - matrices).flatten(1)
                losses.append((gaps.square().sum(1) / sizes).sum() / (1 / sizes).sum())
        return torch.stack(losses).sum()

    def _units(self, outputs: Outputs, stride: int) -> Tensor:
        """Return a stage as N x C x P vectors, scaled so that each image's X^T X has unit trace."""
        stage, side = outputs.stages[stride], self.sides[stride]
        if stage.shape[2] > side:
            stage = F.adaptive_avg_pool2d(stage, side)
        elif stage.shape[2] < side:
            stage = F.interpolate(stage, side, mode="bilinear")
        vectors = stage.float().flatten(2)
        squares = vectors.square().sum(2, keepdim=True)
        floor = self.options.norm_floor**2 * squares.mean(1, keepdim=True).detach() + _TINY
        floored = torch.maximum(squares, floor)
        trace = (squares / floored).sum(1, keepdim=True).clamp_min(1)
        return vectors * (floored * trace).rsqrt()


LOSS = Cckd
