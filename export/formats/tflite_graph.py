"""Reading and adjusting the flatbuffer that litert-torch writes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..ranges import Range

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_ANY_SIZE = {*WEIGHTED, "ADD", "SUB", "MUL", "PAD", "MEAN", "MAX_POOL_2D", "QUANTIZE", "DEQUANTIZE"}


class Operator(NamedTuple):
    """An operator's kind, such as "CONV_2D", and the names of its tensors."""

    kind: str
    inputs: list[str]
    outputs: list[str]


def list_operators(content: bytes) -> list[Operator]:
    """List a model's operators in order."""
    from ai_edge_litert.tools import flatbuffer_utils

    return _operators(flatbuffer_utils.convert_bytearray_to_object(content))


def pad_with_zeros(content: bytes) -> bytes:
    """Where max pooling pads a ReLU's output with minus infinity, pad with zeros.

    The result is the same, and XNNPACK then runs the whole graph without handing back to the slow built-in kernel.
    """
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph, activations = model.subgraphs[0], schema.ActivationFunctionType
    pairs = list(zip(graph.operators, _operators(model), strict=True))
    rectified = {
        listed.outputs[0]
        for raw, listed in pairs
        if getattr(raw.builtinOptions, "fusedActivationFunction", None) in (activations.RELU, activations.RELU6)
    }
    pads = [
        raw
        for raw, listed in pairs
        if listed.kind == "PADV2"
        and listed.inputs[0] in rectified
        and all(user.kind == "MAX_POOL_2D" for _, user in pairs if listed.outputs[0] in user.inputs)
        and np.frombuffer(bytes(model.buffers[graph.tensors[raw.inputs[2]].buffer].data), np.float32)[0] <= 0
    ]
    if not pads:
        return content
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.PAD
    model.operatorCodes.append(code)
    for pad in pads:
        if not any(pad.inputs[2] in raw.inputs for raw, _ in pairs if raw not in pads):
            # Nothing reads the old value now, and left as a float it would make an INT8 file look partly float.
            graph.tensors[pad.inputs[2]].type = schema.TensorType.INT32
        pad.opcodeIndex, pad.inputs = len(model.operatorCodes) - 1, pad.inputs[:2]
        pad.builtinOptionsType, pad.builtinOptions = schema.BuiltinOptions.PadOptions, schema.PadOptionsT()
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def resize_input(content: bytes, size: int) -> bytes | None:
    """Give a model another input size, or return None if an operator of it may hold a shape.

    The constants that normalise a row follow the input. The interpreter works out every other shape when it loads.
    """
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph, kinds = model.subgraphs[0], [each.kind for each in _operators(model)]
    if not _ANY_SIZE.issuperset(kinds):
        return None
    source = graph.tensors[graph.inputs[0]]
    _, _, side, channels = source.shape
    source.shape = [1, size, size, channels]
    first = next(position for position, kind in enumerate(kinds) if kind in WEIGHTED)
    for row in {graph.tensors[index] for raw in graph.operators[:first] for index in raw.inputs}:
        if list(row.shape) == [1, 1, side, channels]:
            buffer = model.buffers[row.buffer]
            buffer.data = np.tile(np.frombuffer(bytes(buffer.data), np.uint8)[: len(buffer.data) // side], size)
            row.shape = [1, 1, size, channels]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def make_room_for_biases(content: bytes, ranges: Mapping[str, Range]) -> bytearray:
    """Enlarge one weight of each channel whose weights are so small that its bias would overflow 32 bits.

    A bias is counted in the input's step times the weights' step, and the quantizer clips it without a word. Weight
    decay leaves many such channels in MobileNets. The change to the output is 0.003% of the bias at most.
    """
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph = model.subgraphs[0]
    for raw, listed in zip(graph.operators, _operators(model), strict=True):
        if listed.kind not in WEIGHTED or len(listed.inputs) < 3 or listed.inputs[0] not in ranges:
            continue
        buffers = [model.buffers[graph.tensors[index].buffer] for index in raw.inputs[1:3]]
        low, high = ranges[listed.inputs[0]]
        if high == low or any(each.data is None for each in buffers):
            continue
        weights, bias = (np.frombuffer(bytes(each.data), np.float32).copy() for each in buffers)
        channels = weights.reshape(-1, len(bias)).T if "DEPTHWISE" in listed.kind else weights.reshape(len(bias), -1)
        least = np.abs(bias) * 127 * 255 / (high - low) / 2**30
        channels[:, 0] = np.where(np.abs(channels).max(1) < least, least, channels[:, 0])
        buffers[0].data = weights.view(np.uint8)
    return bytearray(flatbuffer_utils.convert_object_to_bytearray(model))


def _operators(model: Any) -> list[Operator]:
    from ai_edge_litert.tools import flatbuffer_utils

    graph = model.subgraphs[0]
    names = [tensor.name.decode() for tensor in graph.tensors]
    return [
        Operator(
            flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex) or "",
            [names[index] for index in operator.inputs if index >= 0],
            [names[index] for index in operator.outputs],
        )
        for operator in graph.operators
    ]
