"""TFLite files, in LiteRT or in the older tflite-runtime."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Backend, Logits, Options, RuntimeInfo, import_runtime


def quantize(values: NDArray[Any], scale: float, zero_point: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert real values to a tensor's type, saturating. A scale of 0 marks a float tensor."""
    if not scale:
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    return np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max).astype(dtype)


def dequantize(values: NDArray[Any], scale: float, zero_point: int) -> Logits:
    """Undo `quantize`."""
    real = values.astype(np.float32)
    return (real - np.float32(zero_point)) * np.float32(scale) if scale else real


class TfLite(Backend):
    """Runs a .tflite file."""

    libraries = ("ai_edge_litert", "tflite_runtime")

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        library = next((name for name in self.libraries if importlib.util.find_spec(name)), self.libraries[0])
        module = import_runtime(f"{library}.interpreter", "tflite")
        self._interpreter = module.Interpreter(model_path=str(path), num_threads=options.threads)
        self._interpreter.allocate_tensors()
        (self._input,) = self._interpreter.get_input_details()
        self._output = self._interpreter.get_output_details()[0]
        self._declare_input(self._input["shape"].tolist(), self._input["dtype"], usually_first=False)
        self.info = RuntimeInfo(getattr(sys.modules[library], "__version__", "unknown"), library, options.precision)

    def _encode(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        scale, zero_point = self._input["quantization"]
        if (scale, zero_point) == (1, -128):  # How cckd exports: the same result in one pass over bytes.
            return np.ascontiguousarray(pixels ^ np.uint8(128)).view(np.int8)
        return np.ascontiguousarray(quantize(pixels, scale, zero_point, self._dtype))

    def _run(self, batch: NDArray[Any]) -> Logits:
        self._interpreter.set_tensor(self._input["index"], batch)
        self._interpreter.invoke()
        return dequantize(self._interpreter.get_tensor(self._output["index"]), *self._output["quantization"])

    def close(self) -> None:
        self._interpreter = None


BACKEND = TfLite
