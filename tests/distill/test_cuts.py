import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cckd.distill.cuts import Cut
from cckd.distill.network import create_network
from cckd.runtime.errors import CckdError


@given(st.lists(st.integers(1, 40), max_size=7), st.integers(1, 1000))
def test_a_name_gives_its_cut_back(blocks, thousandths):
    cut = Cut("resnet18.tv_in1k", tuple(blocks), thousandths / 1000)
    assert Cut.parse(str(cut)) == cut


@pytest.mark.parametrize(
    ("arch", "channels", "embedding"),
    [
        ("resnet18,blocks=2-2-1,width=0.5", {4: 64, 8: 128, 16: 256}, 256),
        ("test_resnet,width=0.5", {4: 32, 8: 48, 16: 192, 32: 96}, 96),
        ("mobilenetv2_100,blocks=1-1-2-2-2,width=0.5", {4: 24, 8: 32, 16: 96}, 576),
    ],
)
def test_a_cut_network_keeps_the_stages_that_are_left(arch, channels, embedding):
    outputs = create_network(arch, 5, 64).probe()
    assert {stride: stage.shape[1] for stride, stage in outputs.stages.items()} == channels
    assert (outputs.logits.shape, outputs.embedding.shape) == ((2, 5), (2, embedding))


def test_resnet_18_loses_three_quarters_with_its_last_stage():
    assert sum(each.numel() for each in create_network("resnet18,blocks=2-2-2", 7, 64).parameters()) == 2_784_583


@pytest.mark.parametrize(
    ("base", "stage", "reader"), [("resnet18", "layer3", "conv2"), ("mobilenetv2_100", "blocks.4", "conv_pwl")]
)
def test_narrowing_drops_the_channels_that_nothing_reads(base, stage, reader):
    torch.manual_seed(0)
    body = create_network(base, 3, 32).body.eval()
    block = body.get_submodule(stage)[1]
    weight = block.get_submodule(reader).weight
    with torch.no_grad():
        for layer in block.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                    values.uniform_(0.5, 1)
        weight[:, torch.randperm(weight.shape[1])[: weight.shape[1] // 2]] = 0
    maps = torch.randn(2, len(weight), 4, 4)
    before = block(maps)
    Cut(base, width=0.5).apply(body)
    assert block.get_submodule(reader).weight.shape[1] == weight.shape[1] // 2
    torch.testing.assert_close(block(maps), before, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("arch", "cause"),
    [
        ("resnet18,width=0", "Write it like"),
        ("resnet18,blocks=2-0", "Write it like"),
        ("resnet18,blocks=2-3", "has blocks=2-2-2-2"),
        ("resnet81,blocks=1", "Unknown architecture 'resnet81'"),
        ("test_convnext,blocks=1", "Only networks like ResNet"),
        ("efficientnet_b0,width=0.5", "attention or groups"),
    ],
)
def test_a_cut_that_cannot_be_made_says_why(arch, cause):
    with pytest.raises(CckdError, match=cause):
        create_network(arch, 3, 32)
