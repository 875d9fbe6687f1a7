"""ONNX graphs for TensorRT. Writing them needs no TensorRT: the board builds the engines."""

import copy
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from ..onnx_graph import INPUT, WEIGHTED, readers, split_layers
from ..ranges import Method
from ..rounding import Grid
from .base import UnsupportedError
from .onnxruntime import OnnxExporter, insert_qdq

# The most that TensorRT 8.5 reads.
_OPSET, _IR_VERSION = 17, 8


class TensorRtExporter(OnnxExporter):
    """FP16 graphs carry their own types, and INT8 graphs explicit Q/DQ pairs, as TensorRT 11 requires."""

    precisions = ("fp32", "fp16", "int8")
    grid = Grid()

    def write_float(self, path: Path, precision: str) -> None:
        model = copy.deepcopy(self.source.graph)
        if precision == "fp16":
            normalisation = [node.name for node in split_layers(model)[0]]
            model = convert_float_to_float16(model, keep_io_types=True, node_block_list=normalisation, op_block_list=[])
            OnnxModel(model).topological_sort()
        self._save(model, path)

    def write_int8(self, path: Path, ranges: Method, float_layers: Collection[str] = (), draft: bool = False) -> None:
        float_nodes = self._float_nodes(float_layers)
        # Only inputs are quantized: TensorRT fuses each layer with what follows it, up to the next Q node.
        model = insert_qdq(
            self.grid.round_graph(self.source.graph, float_nodes),
            self.source.graph_ranges.choose(ranges, symmetric=True),
            float_nodes,
            list(WEIGHTED),
            QuantType.QInt8,
            ActivationSymmetric=True,
            QuantizeBias=False,
            AddQDQPairToWeight=True,
            OpTypesToExcludeOutputQuantization=list(WEIGHTED),
        )
        _dedicate_pairs(model, set(float_nodes))
        self._save(model, path)

    def describe(self, path: Path, precision: str) -> dict[str, Any]:
        check_qdq(onnx.load(path), path)
        return super().describe(path, precision)

    def _limits(self) -> tuple[int, int]:
        opset, ir_version = super()._limits() or (_OPSET, _IR_VERSION)
        return min(opset, _OPSET), min(ir_version, _IR_VERSION)

    def _save(self, model: ModelProto, path: Path) -> None:
        if self.profile and self.profile.tensorrt_input == "float32":
            next(
                each for each in model.graph.input if each.name == INPUT
            ).type.tensor_type.elem_type = TensorProto.FLOAT
        onnx.save(model, path)


def _dedicate_pairs(model: ModelProto, float_nodes: set[str]) -> None:
    """Give each weighted node and each residual Add a Q/DQ pair of its own, and every other reader the float tensor.

    With its skip input in INT8, an Add fuses with the convolution before it. A shared pair would block that.
    """
    makers = {name: node for node in model.graph.node for name in node.output}
    nodes = []
    for position, node in enumerate(model.graph.node):
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            continue
        for slot, name in enumerate(node.input):
            if name not in makers or makers[name].op_type != "DequantizeLinear":
                continue
            source, *grid = makers[makers[name].input[0]].input
            node.input[slot] = source
            if node.op_type in (*WEIGHTED, "Add") and node.name not in float_nodes:
                stem = f"{source}/{position}.{slot}"
                pair = [
                    helper.make_node("QuantizeLinear", [source, *grid], [f"{stem}.q"], f"{stem}.quantize"),
                    helper.make_node("DequantizeLinear", [f"{stem}.q", *grid], [f"{stem}.dq"], f"{stem}.dequantize"),
                ]
                for each in pair:
                    each.attribute.extend(makers[name].attribute)
                nodes += pair
                node.input[slot] = f"{stem}.dq"
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def check_qdq(model: ModelProto, path: Path) -> None:
    """Refuse quantization that TensorRT cannot import, naming the node."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    users = readers(model)
    for node in model.graph.node:
        problem = None
        if node.op_type.startswith("QLinear") or node.op_type.endswith("Integer"):
            problem = f"is a {node.op_type}, and TensorRT takes only Q/DQ pairs"
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero = numpy_helper.to_array(constants[node.input[2]]) if node.input[2:] else np.zeros(1, np.uint8)
            if any(user.op_type in WEIGHTED and node.output[0] in user.input[2:] for user in users[node.output[0]]):
                problem = "quantizes a bias, which must stay float"
            elif zero.dtype != np.int8:
                problem = f"uses {zero.dtype}, not signed INT8"
            elif zero.any():
                problem = "has a zero point other than 0"
        if problem:
            raise UnsupportedError(f"{path.name} does not suit TensorRT: the node '{node.name}' {problem}.")


EXPORTER = TensorRtExporter
