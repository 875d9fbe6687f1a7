"""TFLite files, by litert-torch and ai-edge-quantizer, with no TensorFlow."""

import copy
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...runtime.machine import core_count
from ..quiet import quiet
from ..ranges import SATURATION, Method, Ranges
from .base import Exporter, NoConverterError
from .tflite_graph import WEIGHTED, Operator, list_operators, make_room_for_biases, pad_with_zeros, resize_input

_READERS = {("HARD_SWISH",): "hardswish", ("LOGISTIC",): "sigmoid", ("LOGISTIC", "MUL"): "silu"}


class _ChannelsLast(nn.Module):
    def __init__(self, network: nn.Module, size: int, channels: int) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        # XNNPACK normalises one pixel at a time unless the mean and the scale are as wide as a row.
        for module in self.network.modules():
            for name, value in list(module.named_buffers(recurse=False)):
                if name in ("mean", "scale") and value.shape == (1, channels, 1, 1):
                    setattr(module, name, value.repeat(1, 1, 1, size))

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image.permute(0, 3, 1, 2))


class TfLiteExporter(Exporter):
    """The input is one H x W x C image from 0 to 255: float32, or in the INT8 file int8 with a zero point of -128."""

    suffix = ".tflite"
    precisions = ("fp32", "int8")
    scored_in = "tflite"
    libraries = ("litert_torch", "ai_edge_quantizer", "ai_edge_litert")
    extra = "tflite"

    def write_float(self, path: Path, precision: str) -> None:
        path.write_bytes(self._content)

    def write_resized(self, path: Path, original: Path) -> bool:
        if content := resize_input(original.read_bytes(), self.source.calibration.size):
            path.write_bytes(content)
        return content is not None

    def layers(self) -> list[str]:
        return list(self._layers)

    def write_int8(self, path: Path, ranges: Method, float_layers: Collection[str] = (), draft: bool = False) -> None:
        spans = self._ranges.choose(ranges)
        with quiet():
            from ai_edge_quantizer import qtyping, quantizer, recipe

            job = quantizer.Quantizer(make_room_for_biases(self._content, spans), recipe.static_wi8_ai8())
            if names := [name for layer in float_layers for name in self._layers[layer]]:
                scopes = f"^({'|'.join(map(re.escape, names))});?$"
                job.update_quantization_recipe(
                    scopes, qtyping.TFLOperationName.ALL_SUPPORTED, algorithm_key="no_quantize"
                )
            statistics = {
                name: {"min": np.float32(low).reshape(1), "max": np.float32(high).reshape(1)}
                for name, (low, high) in spans.items()
            }
            result = job.quantize(statistics, enable_progress_bar=False, enable_progress_report=False)
        path.write_bytes(result.quantized_model)

    @cached_property
    def _content(self) -> bytes:
        model, size, channels = self.source.model, self.source.calibration.size, self.source.calibration.channels
        if not isinstance(model, nn.Module):
            raise NoConverterError("TFLite is converted from PyTorch weights, and this model is an ONNX file.")
        with quiet(), tempfile.TemporaryDirectory() as folder:
            import litert_torch

            path = Path(folder) / "model.tflite"
            sample = torch.zeros(1, size, size, channels)
            litert_torch.convert(_ChannelsLast(model, size, channels).eval(), (sample,)).export(str(path))
            return pad_with_zeros(path.read_bytes())

    @cached_property
    def _operators(self) -> list[Operator]:
        return list_operators(self._content)

    @cached_property
    def _layers(self) -> dict[str, list[str]]:
        """The output tensors of each layer's operators, by which the quantizer knows them."""
        layers: dict[str, list[str]] = {}
        current: list[str] = []
        for position, (kind, _, outputs) in enumerate(self._operators):
            if kind in WEIGHTED:
                current = layers[f"{position}:{kind}"] = []
            current.append(";".join(outputs))
        return layers

    @cached_property
    def _ranges(self) -> Ranges:
        from ai_edge_litert.interpreter import Interpreter

        with quiet():
            interpreter = Interpreter(
                model_content=self._content, num_threads=core_count(), experimental_preserve_all_tensors=True
            )
            interpreter.allocate_tensors()
        (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        made = {name for _, _, outputs in self._operators for name in outputs} | {source["name"]}
        details = [
            each for each in interpreter.get_tensor_details() if each["name"] in made and each["dtype"] == np.float32
        ]

        def observe() -> Iterator[dict[str, Any]]:
            for image in self.source.calibration.batches(1):
                interpreter.set_tensor(source["index"], image.astype(np.float32))
                interpreter.invoke()
                tensors = {each["name"]: interpreter.get_tensor(each["index"]) for each in details}
                # Padding for max pooling is minus infinity, for which the lowest value on the grid will do.
                tensors |= {
                    each.outputs[0]: tensors[each.inputs[0]] for each in self._operators if each.kind == "PADV2"
                }
                # The input's grid is the pixel values themselves, however dark the sample is.
                yield tensors | {source["name"]: np.array([0, 255], np.float32)}

        readers = defaultdict(list)
        for operator in self._operators:
            for name in operator.inputs:
                readers[name].append(operator)
        limits = {
            name: SATURATION[_READERS[kinds]]
            for name, found in readers.items()
            if (kinds := tuple(kind for kind, _, _ in found)) in _READERS
            and (len(found) == 1 or found[0].outputs[0] in found[1].inputs)
        }
        first = next(position for position, (kind, _, _) in enumerate(self._operators) if kind in WEIGHTED)
        exact = [
            source["name"],
            result["name"],
            *(name for _, _, outputs in self._operators[:first] for name in outputs),
        ]
        return Ranges(observe, limits, exact)


EXPORTER = TfLiteExporter
