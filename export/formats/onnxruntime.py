"""ONNX files for ONNX Runtime on a CPU."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import ModelProto
from onnxruntime.quantization import CalibrationMethod, QuantType
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer

from ..onnx_graph import OUTPUT, opset_of, split_layers, takes_any_size, tidy_versions
from ..ranges import Method, Range
from ..rounding import Grid
from .base import Exporter, UnsupportedError

# Operators that have an INT8 kernel, or that pass INT8 values through. Relu and Clip vanish into the range before them.
_QUANTIZED = ["Conv", "Gemm", "MatMul", "Add", "Mul", "Concat", "Sigmoid", "LeakyRelu", "Relu", "Clip"]
_QUANTIZED += ["MaxPool", "AveragePool", "GlobalAveragePool"]


def insert_qdq(
    graph: ModelProto,
    ranges: dict[str, Range],
    float_nodes: list[str],
    operators: list[str],
    activation_type: QuantType,
    **options: Any,
) -> ModelProto:
    """Add Q/DQ pairs to the graph with ONNX Runtime's quantizer, and return it. Weights are per channel."""
    spans = {name: (np.array(low, np.float32), np.array(high, np.float32)) for name, (low, high) in ranges.items()}
    quantizer = QDQQuantizer(
        model=graph,
        per_channel=True,
        reduce_range=False,
        weight_qType=QuantType.QInt8,
        activation_qType=activation_type,
        tensors_range=TensorsData(CalibrationMethod.MinMax, spans),
        nodes_to_quantize=[],
        nodes_to_exclude=float_nodes,
        op_types_to_quantize=operators,
        extra_options=options,
    )
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    return tidy_versions(quantizer.model.model)


class OnnxExporter(Exporter):
    """Unsigned activations and signed weights: the pair for which ONNX Runtime has its fast kernels."""

    suffix = ".onnx"
    precisions: ClassVar[tuple[str, ...]] = ("fp32", "int8")
    scored_in = "onnxruntime"
    # Without VNNI, x86 adds pairs of products in 16 bits, and full-range weights would overflow there.
    grid = Grid(levels=64)

    def write_float(self, path: Path, precision: str) -> None:
        onnx.save(self.source.graph, path)

    def layers(self) -> list[str]:
        return [layer[0].name for layer in split_layers(self.source.graph)[1]]

    def write_int8(self, path: Path, ranges: Method, float_layers: Collection[str] = (), draft: bool = False) -> None:
        float_nodes = self._float_nodes(float_layers)
        graph = self.grid.round_graph(self.source.graph, float_nodes)
        weights = {tensor.name: tensor for tensor in graph.graph.initializer}
        narrow = {
            node.input[1]: [{"reduce_range": True, "axis": axis}]
            for node, *_ in split_layers(graph)[1]
            if node.input[1] in weights and (axis := _weight_axis(node, weights[node.input[1]].dims)) is not None
        }
        quantized = insert_qdq(
            graph,
            self.source.graph_ranges.choose(ranges),
            float_nodes,
            _QUANTIZED,
            QuantType.QUInt8,
            TensorQuantOverrides=narrow,
            # Rounded logits would tie.
            OpTypesToExcludeOutputQuantization=["Gemm"] if self._ends_in_gemm() else [],
        )
        onnx.save(quantized, path)

    def write_resized(self, path: Path, original: Path) -> bool:
        model = onnx.load(original)
        if not takes_any_size(model):
            return False
        model.graph.ClearField("value_info")
        for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
            side.dim_value = self.source.calibration.size
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return True

    def describe(self, path: Path, precision: str) -> dict[str, Any]:
        model = onnx.load(path)
        onnx.checker.check_model(model)
        opset, limits = opset_of(model), self._limits()
        if limits and (opset > limits[0] or model.ir_version > limits[1]):
            raise UnsupportedError(
                f"The graph has opset {opset} and IR version {model.ir_version}, but the target takes at most opset "
                f"{limits[0]} and IR version {limits[1]}. Give the PyTorch weights, or an ONNX file of that opset."
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
        return {"opset": opset, "ir_version": model.ir_version, "input_dtype": dtype.name}

    def _limits(self) -> tuple[int, int] | None:
        """Return the highest opset and IR version that the target takes."""
        return (self.profile.opset, self.profile.ir_version) if self.profile else None

    def _float_nodes(self, float_layers: Collection[str]) -> list[str]:
        normalisation, layers = split_layers(self.source.graph)
        kept = [node for layer in layers if layer[0].name in float_layers for node in layer]
        return [node.name for node in normalisation + kept]

    def _ends_in_gemm(self) -> bool:
        return [node.output[0] for node in self.source.graph.graph.node if node.op_type == "Gemm"] == [OUTPUT]


def _weight_axis(node: onnx.NodeProto, dims: Any) -> int | None:
    """Return a weight's axis of output channels, or None for a depthwise kernel, which cannot overflow."""
    attributes = {each.name: each.i for each in node.attribute}
    if node.op_type == "Conv":
        return None if attributes.get("group", 1) == dims[0] > 1 and dims[1] == 1 else 0
    return 0 if attributes.get("transB") else len(dims) - 1


EXPORTER = OnnxExporter
