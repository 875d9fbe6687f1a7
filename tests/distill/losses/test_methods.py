import pytest
import torch

from cckd.distill.losses import create_losses
from cckd.distill.network import Outputs
from cckd.runtime import CckdError

SAMPLE = Outputs(torch.zeros(2, 3), torch.zeros(2, 4), {4: torch.zeros(2, 4, 2, 2)})


def test_a_sum_gives_each_loss_its_own_options():
    losses = create_losses("cckd+kd", {"cckd": {"weight": 50, "ramp_epochs": 20}}, SAMPLE, SAMPLE)
    assert [losses["cckd"].weight(epoch) for epoch in (1, 10, 20, 99)] == [2.5, 25, 50, 50]
    assert losses["kd"].weight(1) == 1
    assert create_losses("none", {}, SAMPLE, SAMPLE) == {}


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("cckd+base", {}, "Unknown method 'base'; choose from none, cckd"),
        ("kd+kd", {}, "twice"),
        ("kd", {"kd": {"temprature": 2}}, "temprature"),
        ("kd", {"dk": {}}, "'dk'"),
        ("cckd", {"cckd": {"strides": [32]}}, "share no stage"),
    ],
)
def test_a_bad_method_is_explained(method, options, cause):
    with pytest.raises(CckdError, match=cause):
        create_losses(method, options, SAMPLE, SAMPLE)
