"""The rules that each format's files must keep."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper

from cckd.distill.network import Network, predict_logits
from cckd.export.formats import UnsupportedError, exporter_class
from cckd.export.formats.tensorrt import check_qdq
from cckd.export.source import FloatModel
from cckd.profiles import BACKENDS, load_profile
from cckd.runtime import CckdError
from cckd.runtime.backends import open_backend
from tests.runtime.backends.rtx import build_with_rtx

CPU = load_profile("cpu")


def test_onnx_int8_has_unsigned_activations_and_weights_that_cannot_overflow(bundle):
    graph = onnx.load(bundle.folder / "onnxruntime/model.int8.onnx").graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    weighted = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    assert len(weighted) > 10
    for node in weighted:
        activation, weight = (makers[name] for name in node.input[:2])
        assert constants[activation.input[2]].dtype == np.uint8
        # Without VNNI, two products of 255 and a weight must fit in 16 signed bits.
        assert 60 < np.abs(constants[weight.input[0]].astype(int)).max() <= 32767 // (2 * 255)


def test_openvino_int8_weights_cannot_overflow(bundle):
    import openvino

    model = openvino.Core().read_model(bundle.folder / "openvino/model.int8.xml")
    weights = [op.data for op in model.get_ops() if op.get_type_name() == "Constant" and op.data.dtype == np.int8]
    assert len(weights) > 10
    assert max(np.abs(each.astype(int)).max() for each in weights) == 64


def test_openvino_runs_fp32_in_fp32(bundle):
    assert bundle.open(bundle.choose(CPU, "openvino", "fp32"), CPU).info.precision == "fp32"


def test_tflite_int8_has_no_float_tensor(bundle):
    interpreter = Interpreter(str(bundle.folder / "tflite/model.int8.tflite"))
    assert {each["dtype"] for each in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert interpreter.get_input_details()[0]["quantization"] == (1, -128)


def test_an_onnx_file_stands_alone_and_an_ir_names_its_missing_weights(bundle, tmp_path):
    for name in ("onnxruntime/model.int8.onnx", "openvino/model.int8.xml"):
        shutil.copy(bundle.folder / name, tmp_path)
    model = open_backend("onnxruntime", tmp_path / "model.int8.onnx", "int8", CPU)
    assert model.run(np.zeros((1, 32, 32, 3), np.uint8)).shape == (1, 3)
    with pytest.raises(CckdError, match=r"model\.int8\.bin is missing"):
        open_backend("openvino", tmp_path / "model.int8.xml", "int8", CPU)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_tensorrt_builds_a_real_engine(bundle, precision):
    (variant,) = bundle.variants("tensorrt", precision)
    assert variant.opset <= 17
    assert len(build_with_rtx(bundle.folder / variant.file, precision)) > 10_000


def test_tensorrts_graph_quantizes_the_inputs_of_layers_and_only_the_skip_of_an_add(bundle):
    nodes = onnx.load(bundle.folder / "tensorrt/model.int8.onnx").graph.node
    kinds = {node.output[0]: node.op_type for node in nodes}
    quantized = [(node.op_type, [kinds.get(name) == "DequantizeLinear" for name in node.input]) for node in nodes]
    assert all(inputs == [True, True, False] for kind, inputs in quantized if kind == "Conv")
    assert {sum(inputs) for kind, inputs in quantized if kind == "Add"} <= {0, 1}


def test_a_graph_for_the_cpu_is_refused_for_tensorrt_by_node(bundle):
    path = bundle.folder / "onnxruntime/model.int8.onnx"
    with pytest.raises(UnsupportedError, match=r"the node '.+' (uses uint8|quantizes a bias)"):
        check_qdq(onnx.load(path), path)


@pytest.mark.parametrize("backend", BACKENDS)
def test_layers_left_in_float_are_really_float(plain, source, scenes, tmp_path, backend):
    exporter, images = exporter_class(backend)(plain, None), scenes.read(scenes.val, 32)
    errors = []
    for name, layers in (("none", []), ("all", exporter.layers()[:-1])):
        exporter.write_int8(path := tmp_path / f"{name}{exporter.suffix}", "mse", layers, draft=True)
        logits = open_backend(exporter.scored_in, path, "int8", CPU).run(images)
        errors.append(np.abs(logits - source.logits([images], tmp_path)).mean())
    sizes = [sum(each.stat().st_size for each in tmp_path.glob(f"{name}.*")) for name in ("none", "all")]
    assert errors[1] < errors[0]
    assert backend == "tensorrt" or sizes[1] > 2 * sizes[0]


@pytest.mark.parametrize("backend", BACKENDS)
@torch.no_grad()
def test_a_channel_with_vanishing_weights_keeps_its_bias(source, calibration, scenes, tmp_path, backend):
    torch.manual_seed(0)
    convolutions = torch.nn.Conv2d(3, 8, 3), torch.nn.Conv2d(8, 8, 3, groups=8)
    for layer, channel in zip(convolutions, (1, 2), strict=True):
        layer.weight[channel] *= 1e-8
        layer.bias[channel] = 3
    head = torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(8, 3)
    network = Network(torch.nn.Sequential(*convolutions, *head), "custom", source.preprocess)
    exporter, images = exporter_class(backend)(FloatModel(network, calibration, 17), None), scenes.read(scenes.val, 32)
    exporter.write_int8(path := tmp_path / f"model{exporter.suffix}", "minmax")
    logits = open_backend(exporter.scored_in, path, "int8", CPU).run(images)
    assert logits == pytest.approx(predict_logits(network, [images]), abs=0.05)
