import pytest
import timm
import torch

from cckd.distill.losses import create_losses
from cckd.distill.network import create_network
from cckd.runtime import CckdError
from tests.rasters import band_values, settings_for


@pytest.mark.parametrize(
    ("arch", "channels"),
    [
        ("resnet50", [256, 512, 1024, 2048]),
        ("resnet18", [64, 128, 256, 512]),
        ("mobilenetv2_100", [24, 32, 96, 320]),
        ("convnext_atto", [40, 80, 160, 320]),
    ],
)
def test_stages_are_found_by_stride_and_distil_from_a_teacher_of_another_size(arch, channels):
    network, teacher = create_network(arch, 3, 64), create_network("resnet10t", 3, 96).eval()
    shapes = {stride: stage.shape[1:] for stride, stage in network.probe().stages.items()}
    assert shapes == {
        stride: (count, 64 // stride, 64 // stride) for stride, count in zip((4, 8, 16, 32), channels, strict=True)
    }
    loss = create_losses("cckd", {}, network.probe(), teacher.probe())["cckd"]
    with torch.no_grad():
        targets = loss.targets(teacher.outputs(torch.rand(4, 3, 96, 96) * 255))
    loss(network.train().outputs(torch.rand(4, 3, 64, 64) * 255), targets, torch.tensor([0, 0, 1, 1])).backward()
    first = next(network.parameters()).grad
    assert first.isfinite().all()
    assert first.any()


def test_freezing_stops_at_the_named_stage():
    network = create_network("resnet18", 3, 32)
    network.freeze(4)
    frozen = {name.split(".")[0] for name, value in network.body.named_parameters() if not value.requires_grad}
    assert frozen == {"conv1", "bn1", "layer1"}


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(CckdError, match=r"Did you mean .*mobilenetv2_100"):
        create_network("mobilenet_v2_100", 3, 32)
    with pytest.raises(CckdError, match="Unknown weights"):
        create_network("resnet18.nope", 3, 32)


def test_weights_that_cannot_be_had_are_an_error_that_names_the_way_out(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", offline)
    with pytest.raises(CckdError, match=r"(?s)resnet18.*no route.*--no-pretrained"):
        create_network("resnet18", 3, 32, pretrained=True)


def test_depthwise_convolutions_can_be_frozen_alone():
    network = create_network("convnext_atto", 3, 32)
    network.freeze(0, depthwise=True)
    names = {name: value.requires_grad for name, value in network.body.named_parameters()}
    assert all(trains != ("conv_dw" in name) for name, trains in names.items())


def test_a_first_layer_for_more_bands_is_never_frozen():
    bands = settings_for(band_values(0, 0), (1, 2, 3, 4)).bands
    network = create_network("resnet18", 3, 32, bands=bands)
    network.freeze(4)
    assert network.probe().logits.shape == (2, 3)
    assert network.body.conv1.weight.requires_grad


@pytest.mark.parametrize(
    ("arch", "size", "share", "side"),
    [
        ("test_resnet", 192, 0.67, 128),
        ("test_resnet", 64, 0.67, 64),
        ("test_resnet", 200, 1, 200),
        ("vit_tiny_patch16_224", 224, 0.67, 224),
    ],
)
def test_a_window_is_whole_cells_of_a_network_that_can_take_one(arch, size, share, side):
    assert create_network(arch, 3, size).window(share) == side
