"""The FP32 ONNX graph, from which the ONNX Runtime, TensorRT and OpenVINO files are made."""

import io
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import ModelProto, NodeProto, TensorProto
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf

from ..runtime.backends.onnxruntime import open_session
from ..runtime.errors import CckdError
from ..runtime.machine import core_count
from .calibration import Calibration
from .ranges import SATURATION, Ranges

INPUT, OUTPUT = "image", "logits"
WEIGHTED = ("Conv", "Gemm", "MatMul")
_READERS = {("HardSwish",): "hardswish", ("Sigmoid",): "sigmoid", ("Mul", "Sigmoid"): "silu"}


def trace(network: torch.nn.Module, size: int, opset: int, channels: int = 3) -> ModelProto:
    """Export a network in eval mode, with a uint8 N x channels x size x size input."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The newer exporter writes opset 18 whatever it is asked for, which TensorRT 8 cannot read.
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, channels, size, size, dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            opset_version=opset,
            dynamo=False,
        )
    return simplify(onnx.load_from_string(file.getvalue()))


def simplify(model: ModelProto) -> ModelProto:
    """Fold constants and batch norms, using standard operators only, and declare the lowest IR version that fits."""
    with tempfile.TemporaryDirectory() as folder:
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        settings.optimized_model_filepath = str(Path(folder) / "model.onnx")
        settings.log_severity_level = 3
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"])
        except InvalidProtobuf as error:  # The bytes that it reads are sound, so this is about those that it writes.
            raise CckdError(f"Cannot write a graph in {folder}. Free some space there, or set TMPDIR.") from error
        simple = onnx.load(settings.optimized_model_filepath)
    for position, node in enumerate(simple.graph.node):
        node.name = f"{position}:{node.name or node.op_type}"
    return onnx.shape_inference.infer_shapes(tidy_versions(simple))


def tidy_versions(model: ModelProto) -> ModelProto:
    """Drop the operator sets that no node uses, which older parsers refuse, and lower the IR version to match."""
    domains = {node.domain for node in model.graph.node} | {""}
    used = [entry for entry in model.opset_import if entry.domain in domains]
    model.ClearField("opset_import")
    model.opset_import.extend(used)
    model.ir_version = onnx.helper.find_min_ir_version_for(used, ignore_unknown=True)
    return model


def opset_of(model: ModelProto) -> int:
    """Return the version of the standard operator set."""
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def fixed_batch(model: ModelProto) -> int | None:
    """Return the batch size that the graph insists on, if any."""
    return model.graph.input[0].type.tensor_type.shape.dim[0].dim_value or None


def takes_any_size(model: ModelProto) -> bool:
    """Tell whether the graph surely works at another input size too: none of its operators holds a shape."""
    return all(node.op_type not in ("Reshape", "Resize", "Pad", "Slice", "Expand") for node in model.graph.node)


def readers(model: ModelProto) -> dict[str, list[NodeProto]]:
    """Map each tensor to the nodes that read it."""
    found = defaultdict(list)
    for node in model.graph.node:
        for name in dict.fromkeys(node.input):
            found[name].append(node)
    return found


def split_layers(model: ModelProto) -> tuple[list[NodeProto], list[list[NodeProto]]]:
    """Return the nodes that normalise the input, and the layers: each weighted node with the nodes that follow it."""
    layers: list[list[NodeProto]] = [[]]
    for node in model.graph.node:
        if node.op_type in WEIGHTED:
            layers.append([])
        layers[-1].append(node)
    return layers[0], layers[1:]


def observe_ranges(model: ModelProto, calibration: Calibration) -> Ranges:
    """Prepare to measure every float tensor of the graph."""
    known = (*model.graph.value_info, *model.graph.output)
    floats = {value.name for value in known if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    names = [name for node in model.graph.node for name in node.output if name in floats]
    batch_size = fixed_batch(model)

    def observe() -> Iterator[dict[str, Any]]:
        opened = ModelProto()
        opened.CopyFrom(model)
        opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != OUTPUT)
        session = open_session(opened.SerializeToString(), core_count())
        for images in calibration.batches(batch_size or 2):
            batch = np.resize(images, (batch_size or len(images), *images.shape[1:])).transpose(0, 3, 1, 2)
            yield dict(zip(names, session.run(names, {INPUT: np.ascontiguousarray(batch)}), strict=True))

    limits = {}
    for name, nodes in readers(model).items():
        kinds = tuple(sorted(node.op_type for node in nodes))
        # x * sigmoid(x), and not x times something else.
        if kinds in _READERS and (len(nodes) == 1 or nodes[0].output[0] in nodes[1].input):
            limits[name] = SATURATION[_READERS[kinds]]
        elif kinds == ("HardSigmoid",):
            limits[name] = SATURATION["hardsigmoid"]
    exact = [OUTPUT, *(name for node in split_layers(model)[0] for name in node.output)]
    return Ranges(observe, limits, exact)
