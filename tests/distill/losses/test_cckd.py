import itertools

import pytest
import torch

from cckd.distill import class_center_loss
from cckd.distill.losses import create_losses
from cckd.distill.network import Outputs

LABELS = torch.tensor([4, 0, 4, 4, 0, 2])


def equation_3(student, teacher, labels):
    """Sum over classes of mean k(t, t') + mean k(s, s') - 2 mean k(s, t), one kernel at a time."""

    def mean_kernel(first, second):
        return torch.stack([torch.dot(x, y) ** 2 for x, y in itertools.product(first, second)]).mean()

    total = 0
    for label in set(labels.tolist()):
        s, t = (
            [channel.flatten() / channel.norm() for image in maps[labels == label] for channel in image]
            for maps in (student, teacher)
        )
        total = total + mean_kernel(t, t) + mean_kernel(s, s) - 2 * mean_kernel(s, t)
    return total


def maps(channels, side, seed):
    return torch.randn(6, channels, side, side, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def training_loss(student, teacher, labels=LABELS, **options):
    outputs = [Outputs(None, None, {8: stage}) for stage in (student, teacher)]
    loss = create_losses("cckd", {"cckd": options}, *outputs)["cckd"]
    return loss(outputs[0], loss.targets(outputs[1]), labels)


# At 2 x 2 the P x P form is the smaller, and at 7 x 7 the channel form.
@pytest.mark.parametrize("side", [2, 7])
def test_value_and_gradient_are_those_of_equation_3(side):
    student, teacher = maps(3, side, 0).requires_grad_(), maps(5, side, 1)
    found, wanted = class_center_loss(student, teacher, LABELS), equation_3(student, teacher, LABELS)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each, student) for each in (found, wanted)))


def test_the_teacher_is_interpolated_to_the_students_size():
    student, teacher = maps(3, 3, 0), maps(5, 3, 1)
    doubled = teacher.repeat_interleave(2, 2).repeat_interleave(2, 3)
    torch.testing.assert_close(class_center_loss(student, doubled, LABELS), equation_3(student, teacher, LABELS))


def test_mismatched_batches_are_refused():
    with pytest.raises(ValueError, match="N labels"):
        class_center_loss(maps(3, 2, 0), maps(3, 2, 1), LABELS[:4])


@pytest.mark.parametrize("side", [2, 7])
def test_on_healthy_maps_the_training_loss_is_equation_3_averaged_over_classes(side):
    student, teacher = maps(3, side, 0).float().requires_grad_(), maps(5, side, 1).float()
    found, wanted = training_loss(student, teacher), equation_3(student, teacher, LABELS) / 3
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each, student) for each in (found, wanted)))


def test_dead_teacher_channels_do_not_move_the_centre():
    student = maps(4, 3, 0).float()
    assert training_loss(student, torch.cat([student, torch.zeros_like(student)], 1)) < 1e-10


def test_a_nearly_dead_channel_has_a_bounded_gradient():
    student, teacher = maps(4, 3, 0).float(), maps(4, 3, 1).float()
    student[:, 0] *= 1e-7
    student.requires_grad_()
    assert torch.autograd.grad(class_center_loss(student, teacher, LABELS), student)[0].abs().max() > 1e4
    assert torch.autograd.grad(training_loss(student, teacher), student)[0].abs().max() < 1


@pytest.mark.parametrize("fill", [0.0, 1000.0])
@pytest.mark.parametrize("side", [2, 7])
def test_constant_half_precision_maps_stay_finite(fill, side):
    student = torch.full((6, 3, side, side), fill, dtype=torch.float16, requires_grad=True)
    loss = training_loss(student, maps(5, side, 1).half())
    assert loss.isfinite()
    assert torch.autograd.grad(loss, student)[0].isfinite().all()


def test_pooling_averages_both_maps_first():
    student, teacher = maps(3, 8, 0).float(), maps(5, 4, 1).float()
    pooled = [torch.nn.functional.adaptive_avg_pool2d(each, 2) for each in (student, teacher)]
    torch.testing.assert_close(training_loss(student, teacher, max_side=2), training_loss(*pooled))
