"""OpenVINO IR, with INT8 by NNCF."""

import io
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from ..onnx_graph import fixed_batch
from ..quiet import quiet
from ..ranges import Method
from ..rounding import Grid
from .base import Exporter

_WEIGHTED = ("Convolution", "GroupConvolution", "MatMul")
_DRAFT_IMAGES = 32


class OpenVinoExporter(Exporter):
    """The IR takes one image at a time, as N x H x W x C: the CPU plugin is fastest that way."""

    suffix = ".xml"
    precisions = ("fp32", "fp16", "int8")
    scored_in = "openvino"
    libraries = ("openvino", "nncf")
    extra = "openvino"
    # NNCF spreads 127 steps over both signs when it keeps weights to 7 bits.
    grid = Grid(63.5, 63.5)

    @cached_property
    def _model(self) -> Any:
        return self._convert(self.source.graph)

    def _convert(self, graph: ModelProto) -> Any:
        import openvino

        model = openvino.convert_model(io.BytesIO(graph.SerializeToString()))
        size, channels = self.source.calibration.size, self.source.calibration.channels
        model.reshape([fixed_batch(self.source.graph) or 1, channels, size, size])
        return model

    def write_float(self, path: Path, precision: str) -> None:
        _save(self._model, path, half=precision == "fp16")

    def write_resized(self, path: Path, original: Path) -> bool:
        import openvino

        model = openvino.Core().read_model(original)
        size = self.source.calibration.size
        try:
            model.reshape([1, size, size, self.source.calibration.channels])
        except RuntimeError:
            return False
        openvino.save_model(model, path, compress_to_fp16=False)
        return True

    def layers(self) -> list[str]:
        return list(self._layers[1])

    @cached_property
    def _layers(self) -> tuple[list[str], dict[str, list[str]]]:
        """The operators that normalise the input, and those of each layer."""
        normalisation: list[str] = []
        layers: dict[str, list[str]] = {}
        current = normalisation
        for operator in self._model.get_ordered_ops():
            if operator.get_type_name() in _WEIGHTED:
                current = layers[operator.get_friendly_name()] = []
            if operator.get_type_name() not in ("Constant", "Parameter", "Result"):
                current.append(operator.get_friendly_name())
        return normalisation, layers

    def write_int8(self, path: Path, ranges: Method, float_layers: Collection[str] = (), draft: bool = False) -> None:
        import nncf
        from nncf.quantization.range_estimator import RangeEstimatorParametersSet as Estimators

        estimators = {"minmax": Estimators.MINMAX, "percentile": Estimators.MEAN_QUANTILE, "mse": Estimators.HISTOGRAM}
        normalisation, layers = self._layers
        images = _Images(self, _DRAFT_IMAGES if draft else None)
        float_nodes = {layer.removesuffix("/WithoutBiases") for layer in float_layers}
        with quiet():
            quantized = nncf.quantize(
                self._convert(self.grid.round_graph(self.source.graph, float_nodes)),
                nncf.Dataset(images),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(images),
                ignored_scope=nncf.IgnoredScope(
                    names=normalisation + [name for layer in float_layers for name in layers[layer]], validate=False
                ),
                advanced_parameters=nncf.AdvancedQuantizationParameters(
                    # 7-bit weights throughout, so that a CPU without VNNI does not overflow.
                    overflow_fix=nncf.OverflowFix.ENABLE,
                    activations_range_estimator_params=estimators[ranges],
                    # NNCF's own doubles the logit error of a ResNet-18. The ladder has an exact one.
                    disable_bias_correction=True,
                ),
            )
        _save(quantized, path, half=False)


class _Images:
    """The calibration sample in the model's layout, as a collection that NNCF can go through more than once."""

    def __init__(self, exporter: OpenVinoExporter, most: int | None) -> None:
        self._calibration, self._most = exporter.source.calibration, most
        self._batch = fixed_batch(exporter.source.graph) or 1

    def __len__(self) -> int:
        return -(-len(self._calibration.indices[: self._most]) // self._batch)

    def __iter__(self) -> Any:
        for images in self._calibration.batches(self._batch, self._most):
            yield np.resize(images, (self._batch, *images.shape[1:])).transpose(0, 3, 1, 2).copy()


def _save(model: Any, path: Path, half: bool) -> None:
    import openvino

    steps = openvino.preprocess.PrePostProcessor(model.clone())
    steps.input().tensor().set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    openvino.save_model(steps.build(), path, compress_to_fp16=half)


EXPORTER = OpenVinoExporter
