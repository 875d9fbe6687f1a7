import copy
import dataclasses

import pytest
import torch

from cckd.distill.device import CPU_FP32
from cckd.distill.network import create_network
from cckd.export import writer
from cckd.export.judge import Judge, expected_loss
from cckd.export.repair import ladder
from cckd.export.repair.equalise import equalise
from cckd.export.repair.graph import Graph, kind
from cckd.export.repair.weights import round_in_turn, round_weights
from cckd.export.rounding import Grid
from cckd.export.settings import Export
from cckd.export.writer import write_bundle
from cckd.runtime.manifest import Validation


@pytest.fixture
def images(scenes):
    return CPU_FP32.images(scenes.read(scenes.train, 32))


@pytest.mark.parametrize("arch", ["test_resnet", "test_efficientnet", "mobilenetv3_small_050", "test_convnext"])
@torch.no_grad()
def test_folding_and_equalising_keep_the_outputs(arch, calibration, images):
    network = create_network(arch, 3, 32)
    for _ in range(30):
        network.train()(images)
    graph = Graph(network, 32)
    assert "batch_norm" not in map(kind, graph.module.graph.nodes)
    equalise(graph, calibration)
    torch.testing.assert_close(graph(images[:5]), network.eval()(images[:5]), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_bias_correction_keeps_each_channels_mean(source, calibration):
    rounded, corrected, grid = Graph(source.model, 32), Graph(source.model, 32), Grid(7, 7)
    for weight in (rounded.tensor(node.args[1]) for node in rounded.weighted() if kind(node) == "conv2d"):
        weight.copy_(torch.from_numpy(grid.round(weight.detach().numpy())))
    round_weights(corrected, calibration, grid)

    def stem_means(graph):
        means = {}

        def record(node, value):
            if kind(node) == "conv2d" and not means:
                means["stem"] = value.mean((0, 2, 3))
            return value

        graph.run(CPU_FP32.images(next(calibration.batches(len(calibration)))), record)
        return means["stem"]

    exact = stem_means(Graph(source.model, 32))
    before, after = ((stem_means(graph) - exact).abs().max() for graph in (rounded, corrected))
    assert after < 0.01 * before


@pytest.mark.parametrize("levels", [63.5, 64, 127])
def test_weights_rounded_in_turn_are_on_the_grid_and_disturb_the_outputs_less(levels):
    torch.manual_seed(0)
    inputs = torch.randn(500, 8) @ torch.randn(8, 48) + 0.1 * torch.randn(500, 48)
    inputs[:, 3] = 0
    weight, grid = torch.randn(16, 48), Grid(levels)
    rounded = round_in_turn(weight, inputs.T.cov(), levels)
    nearest, again = (
        torch.from_numpy(grid.round(each[..., None, None].numpy())).flatten(1) for each in (weight, rounded)
    )
    torch.testing.assert_close(again, rounded)
    after, before = ((inputs @ (each - weight).T).var() for each in (rounded, nearest))
    assert after < 0.3 * before


def lopsided(source):
    """The same function, but with a useless channel of the stem's so large that it takes all 256 levels."""
    network = copy.deepcopy(source.model)
    stem = network.body.conv1
    with torch.no_grad():
        stem[1].bias[0] = 1e5
        stem[3].weight[:, 0] = 0
    images = torch.randint(0, 256, (2, 3, 32, 32))
    assert network.eval()(images).isfinite().all()
    return dataclasses.replace(source, model=network)


def test_int8_that_loses_its_accuracy_is_repaired(source, scenes, tmp_path, caplog):
    with caplog.at_level("INFO"):
        manifest = write_bundle(lopsided(source), scenes, Export(backends=("onnxruntime",)), tmp_path / "out")
    int8 = manifest.variants[1]
    assert "int8, plain: agreement 33.33%" in caplog.text
    assert int8.within_budget
    assert int8.repair.rung in ("equalisation", "float layers")
    assert int8.repair.latency_cost_ms is not None


def test_the_whole_ladder_is_climbed_in_order_and_a_failure_is_never_the_default(
    source, scenes, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(ladder, "_GROUPS", 2)
    monkeypatch.setattr(Judge, "validate", lambda *_: Validation(views=1, drop=9, agreement=90, measured_in="x"))
    with caplog.at_level("INFO", ladder.__name__):
        manifest = writer.write_bundle(
            source, scenes, Export(backends=("onnxruntime",), finetune_steps=3), tmp_path / "a"
        )
    rungs = [record.args[1] for record in caplog.records if record.name == ladder.__name__]
    assert rungs == ["plain", "ranges", "equalisation", "float layers", "fine-tune"]
    assert not manifest.variants[1].within_budget
    assert manifest.default.precision == "fp32"


def test_changed_labels_count_against_the_budget_even_when_accuracy_holds():
    assert expected_loss(Validation(views=200, drop=-1, agreement=97, measured_in="")) == 1.5
    assert expected_loss(Validation(views=200, drop=1, agreement=99, measured_in="")) == 1
