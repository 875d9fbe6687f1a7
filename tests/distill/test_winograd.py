import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cckd.distill import winograd
from cckd.distill.network import create_network


def error(ours, exact):
    return ((ours - exact).norm() / exact.norm()).item()


@pytest.fixture
def calls(monkeypatch):
    seen, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda maps, *rest: seen.append(maps.shape) or convolve(maps, *rest))
    return seen


@given(st.integers(1, 3), st.integers(1, 5), st.integers(2, 5), st.integers(1, 14), st.booleans())
def test_the_result_and_its_gradients_are_the_convolutions(count, inputs, outputs, side, channels_last):
    torch.manual_seed(side)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps, weight, gradient = (
        torch.randn(shape).to(memory_format=layout)
        for shape in ((count, inputs, side, side), (outputs, inputs, 3, 3), (count, outputs, side, side))
    )
    narrow = [each.requires_grad_() for each in (maps, weight, torch.randn(outputs))]
    wide = [each.detach().double().requires_grad_() for each in narrow]
    ours, exact = winograd.convolve(*narrow), F.conv2d(*wide, padding=1)
    assert ours.is_contiguous(memory_format=torch.channels_last)
    assert error(ours, exact) < 2e-5
    for pair in zip(
        torch.autograd.grad(ours, narrow, gradient), torch.autograd.grad(exact, wide, gradient), strict=True
    ):
        assert error(*pair) < 2e-5


def test_a_resnet_keeps_its_logits_and_its_deep_stages_take_the_fast_way(calls):
    torch.manual_seed(0)
    network, images = create_network("resnet18", 7, 128), torch.randint(256, (32, 3, 128, 128))
    exact = network(images)
    with winograd.Winograd():
        assert error(network(images), exact) < 1e-4
    assert [shape[1] for shape in calls] == [128] * 3 + [256] * 3 + [512] * 3


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"stride": 2}, (32, 128, 8, 8)),
        ({"dilation": 2}, (32, 128, 8, 8)),
        ({"groups": 2}, (32, 128, 8, 8)),
        ({"padding": 0}, (32, 128, 8, 8)),
        ({"padding_mode": "reflect"}, (32, 128, 8, 8)),
        ({"kernel_size": 5}, (32, 128, 8, 8)),
        ({"dtype": torch.float64}, (32, 128, 8, 8)),
        ({}, (32, 128, 8, 12)),
        ({}, (128, 8, 8)),
        ({}, (1, 128, 8, 8)),
    ],
)
def test_other_convolutions_are_left_to_pytorch(calls, settings, shape):
    layer = nn.Conv2d(128, 128, **{"kernel_size": 3, "padding": 1} | settings)
    maps = torch.randn(shape, dtype=layer.weight.dtype)
    with winograd.Winograd():
        ours = layer(maps)
    assert ours.equal(layer(maps))
    assert not calls
