"""ONNX Runtime, on the CPU."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .base import Backend, Logits, Options, RuntimeInfo, import_runtime

_TYPES = {"tensor(uint8)": "uint8", "tensor(float)": "float32"}


def open_session(model: Path | bytes, threads: int, simulate: bool = False) -> Any:
    """Load a graph on the CPU provider."""
    onnxruntime = import_runtime("onnxruntime", "onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    # Idle workers would otherwise spin after each call, on the cores that decode the next image.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    if simulate:
        # Without VNNI, the fused kernels overflow on weights that use all 8 bits.
        settings.add_session_config_entry("session.disable_quant_qdq", "1")
    source = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(source, settings, providers=["CPUExecutionProvider"])


class OnnxRuntime(Backend):
    """Runs a .onnx file."""

    libraries = ("onnxruntime",)

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._session = open_session(path, options.threads, options.simulate)
        from onnxruntime import __version__

        (source,) = self._session.get_inputs()
        self._input = source.name
        self._outputs = [self._session.get_outputs()[0].name]
        self._declare_input(source.shape, _TYPES[source.type])
        self.info = RuntimeInfo(__version__, self._session.get_providers()[0], options.precision)

    def _run(self, batch: NDArray[Any]) -> Logits:
        return self._session.run(self._outputs, {self._input: batch})[0]

    def close(self) -> None:
        self._session = None


BACKEND = OnnxRuntime
