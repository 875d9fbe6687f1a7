"""Distances under the kernel (x . y)^2, which CCKD and NST share.

An image is a C x P matrix X of channel vectors, and its embedding is the P x P matrix X^T X. Each distance is worked
out by positions or by channels, whichever is smaller, and never by broadcasting over pairs of channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import Targets


def unit_channels(stage: Tensor) -> Tensor:
    """Return an N x C x H x W map as N x C x P, scaled so that X^T X is the mean f f^T of its unit channels f."""
    vectors = stage.to(torch.promote_types(stage.dtype, torch.float32)).flatten(2)
    return F.normalize(vectors, dim=2) / vectors.shape[1] ** 0.5


def as_target(teacher: Tensor, stride: int) -> Targets:
    """Keep the smaller of the teacher's N x C x P vectors and their embeddings."""
    if teacher.shape[2] <= teacher.shape[1]:
        return {f"matrix{stride}": teacher.mT @ teacher}
    return {f"units{stride}": teacher}


def distance(student: Tensor, teacher: Tensor) -> Tensor:
    """Return the squared distance between the embeddings of two ... x C x P tensors."""
    if student.shape[-1] <= student.shape[-2] + teacher.shape[-2]:
        return (student.mT @ student - teacher.mT @ teacher).square().sum((-2, -1))
    pairs = ((student, student), (teacher, teacher), (student, teacher))
    own, other, cross = ((first @ second.mT).square().sum((-2, -1)) for first, second in pairs)
    return own + other - 2 * cross


def image_distances(student: Tensor, targets: Targets, stride: int) -> Tensor:
    """Return each image's distance from what `as_target` kept."""
    if (matrices := targets.get(f"matrix{stride}")) is None:
        return distance(student, targets[f"units{stride}"])
    return (student.mT @ student - matrices).square().sum((1, 2))


def centre_distances(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    """Return, for each class in the batch, the distance between the means of its images' embeddings."""
    classes = (labels == label for label in labels.unique())
    return torch.stack(
        [distance(student[rows].flatten(0, 1), teacher[rows].flatten(0, 1)) / rows.sum() ** 2 for rows in classes]
    )
