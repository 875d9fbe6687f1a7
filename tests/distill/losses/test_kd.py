import math

import pytest
import torch

from cckd.distill.losses.kd import kd_loss


def test_the_value_worked_by_hand():
    # At T = 2 the teacher gives (3/4, 1/4) and the student (1/2, 1/2). The second image adds nothing.
    teacher = torch.tensor([[2 * math.log(3), 0], [0, 0]])
    expected = 4 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5)) / 2
    assert kd_loss(torch.zeros(2, 2), teacher, 2).item() == pytest.approx(expected, rel=1e-5)


def test_extreme_half_precision_logits_stay_finite():
    student = torch.tensor([[1000.0, -1000.0]], dtype=torch.float16, requires_grad=True)
    loss = kd_loss(student, -student.detach(), 4)
    assert loss.item() == pytest.approx(8000)
    assert torch.autograd.grad(loss, student)[0].isfinite().all()
