"""OpenVINO, on the CPU."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..errors import CckdError
from .base import Backend, Logits, Options, RuntimeInfo, import_runtime


class OpenVino(Backend):
    """Runs an IR: a .xml file with its .bin beside it."""

    libraries = ("openvino",)

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        openvino = import_runtime("openvino", "openvino")
        if not path.with_suffix(".bin").is_file():
            raise CckdError(f"{path.with_suffix('.bin')} is missing; it holds the weights of {path.name}.")
        core = openvino.Core()
        native_fp16 = options.precision == "fp16" and "FP16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": options.threads,
            # Left alone, a recent CPU runs float layers in bf16, which is not what was exported or checked.
            "INFERENCE_PRECISION_HINT": "f16" if native_fp16 else "f32",
            # Several instances run side by side, and pinning would put them all on the first core.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(str(path), "CPU", settings)
        self._request = compiled.create_infer_request()
        source = compiled.input(0)
        shape = [dim.get_length() if dim.is_static else None for dim in source.get_partial_shape()]
        self._declare_input(shape, source.get_element_type().to_dtype(), usually_first=False)
        self._input = self._request.get_input_tensor().data
        self._output = self._request.get_output_tensor().data
        floats = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name().replace("f", "fp", 1)
        self.info = RuntimeInfo(
            openvino.__version__.split("-")[0], "CPU", "int8" if options.precision == "int8" else floats
        )

    def _encode(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels  # The copy into the request's own tensor sets the layout and the type.

    def _run(self, batch: NDArray[Any]) -> Logits:
        self._input[...] = batch
        self._request.infer(share_outputs=True)
        return self._output.copy()

    def close(self) -> None:
        self._request = self._input = self._output = None


BACKEND = OpenVino
