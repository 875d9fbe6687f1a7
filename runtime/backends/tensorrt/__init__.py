"""TensorRT, on an NVIDIA GPU or a Jetson's DLA. It never falls back to the CPU."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..base import Backend, Logits, Options, RuntimeInfo
from .builder import Settings
from .engine import load_engine


class TensorRt(Backend):
    """Runs a .onnx file as an engine, which is built at first use and then cached."""

    libraries = ("tensorrt",)
    accelerated = True

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        engine = load_engine(path, Settings.of(options.precision, options.profile))
        self._runner = engine.runner
        self._declare_input(self._runner.input_shape, self._runner.input_dtype)
        self.info = RuntimeInfo(engine.version, engine.device, options.precision)

    def _encode(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels  # The copy into pinned memory sets the layout and the type.

    def _run(self, batch: NDArray[Any]) -> Logits:
        return self._runner.run(batch)

    def close(self) -> None:
        self._runner.close()


BACKEND = TensorRt
