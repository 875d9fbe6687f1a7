"""Making an FP32 ONNX classifier from elsewhere look like one of cckd's own graphs."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ..runtime.errors import CckdError
from ..runtime.preprocess import Preprocess
from .onnx_graph import INPUT, OUTPUT, opset_of, simplify

# Per-channel scales need it.
_LEAST_OPSET = 13


def read_onnx(path: Path) -> ModelProto:
    """Load a graph with its external weights, and check that it is a float classifier of colour images."""
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise CckdError(f"Cannot read {path} as an ONNX model: {error}") from error
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    if any(node.op_type.endswith(("QuantizeLinear", "quantizeLinear", "Integer")) for node in model.graph.node):
        raise CckdError(f"{path} is already quantized. Give the FP32 model.")
    if len(inputs) != 1 or len(model.graph.output) != 1:
        raise CckdError(f"{path} has {len(inputs)} inputs and {len(model.graph.output)} outputs, not one of each.")
    shape = _input_shape(model)
    if inputs[0].type.tensor_type.elem_type != TensorProto.FLOAT or len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise CckdError(
            f"{path} must take float32 images with 3 channels, not {helper.printable_value_info(inputs[0])}."
        )
    return model


def fixed_size(model: ModelProto) -> int | None:
    """Return the image size that the graph insists on, if any."""
    return _input_shape(model)[2] or None


def adopt_onnx(model: ModelProto, path: Path, preprocess: Preprocess, opset: int) -> ModelProto:
    """Put the normalisation in front, drop a final softmax, and move to `opset` where the operators allow it."""
    batch, *dims = _input_shape(model)
    channels_last, size = dims[0] != 3, preprocess.size
    if not set(sides := dims[:2] if channels_last else dims[1:]) <= {0, size}:
        raise CckdError(f"{path} takes images of {sides[0]} x {sides[1]} px, not {size} x {size}.")
    if not _LEAST_OPSET <= opset_of(model) <= opset:
        # If this fails, each format refuses the graph only if its own target cannot take it.
        with contextlib.suppress(RuntimeError, onnx.version_converter.ConvertError):
            model = onnx.version_converter.convert_version(model, opset)
    if opset_of(model) < _LEAST_OPSET:
        raise CckdError(f"{path} has opset {opset_of(model)}. Export it again at {_LEAST_OPSET} or later.")
    model = onnx.compose.add_prefix(model, "model/")
    graph = model.graph

    result = graph.output[0].name
    last = next(node for node in graph.node if result in node.output)
    if last.op_type in ("Softmax", "LogSoftmax"):
        graph.node.remove(last)
        result = last.input[0]
    constants = {"mean": 255 * np.array(preprocess.mean), "scale": 1 / (255 * np.array(preprocess.std))}
    graph.initializer.extend(
        numpy_helper.from_array(value.astype(np.float32).reshape(1, 3, 1, 1), name) for name, value in constants.items()
    )
    layout = helper.make_node(
        "Transpose", ["scaled"], [graph.input[0].name], perm=(0, 2, 3, 1) if channels_last else range(4)
    )
    nodes = [
        helper.make_node("Cast", [INPUT], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["real", "mean"], ["centred"]),
        helper.make_node("Mul", ["centred", "scale"], ["scaled"]),
        layout,
        *graph.node,
        helper.make_node("Flatten", [result], [OUTPUT]),
    ]
    for field in ("node", "input", "output", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [batch or "batch", 3, size, size]))
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [batch or "batch", None]))
    return simplify(model)


def _input_shape(model: ModelProto) -> list[int]:
    """0 stands for a free dimension."""
    return [max(dim.dim_value, 0) for dim in model.graph.input[0].type.tensor_type.shape.dim]
