"""What the benchmarks compare cckd with: each vendor's documented recipe for a run's student, and fair timing."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from cckd.distill.checkpoint import load_checkpoint
from cckd.distill.network import Network
from cckd.runtime.dataset import read_dataset
from cckd.runtime.machine import core_count
from cckd.runtime.preprocess import load_image
from cckd.runtime.timing import time_calls

type Call = Callable[[], object]


class Peers:
    """Converts the bare network. Each call that it returns runs one image that is already normalised, for free."""

    def __init__(self, run: Path, folder: Path, network: Network | None = None) -> None:
        """`network` takes the place of the run's student."""
        network = network or load_checkpoint(run / "student.safetensors").network
        paths = [sample.path for sample in read_dataset(run / "split.csv") if sample.split == "train"]
        self.folder, self.body = folder, network.body
        self.pixels = [load_image(path, network.preprocess)[None] for path in paths[:: max(len(paths) // 100, 1)]]
        self.inputs = [
            ((torch.tensor(each).permute(0, 3, 1, 2) - network.mean) * network.scale).contiguous()
            for each in self.pixels
        ]

    def onnx_file(self, precision: str) -> Path:
        """Export, pre-process, and call `quantize_static` with its defaults."""
        from onnxruntime.quantization import CalibrationDataReader, quant_pre_process, quantize_static

        feeds = iter([{"input": each.numpy()} for each in self.inputs])

        class Reader(CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> Any:
                return next(feeds, None)

        fp32, ready, int8 = (self.folder / f"{name}.onnx" for name in ("fp32", "ready", "int8"))
        torch.onnx.export(self.body, (self.inputs[0],), fp32, input_names=["input"], dynamo=False)
        if precision == "fp32":
            return fp32
        quant_pre_process(fp32, ready)
        quantize_static(ready, int8, Reader())
        return int8

    def onnxruntime(self, precision: str) -> Call:
        """A session with default options."""
        import onnxruntime

        session, feed = onnxruntime.InferenceSession(self.onnx_file(precision)), {"input": self.inputs[0].numpy()}
        return lambda: session.run(None, feed)

    def openvino(self, precision: str) -> Call:
        """`convert_model`, `nncf.quantize` and `compile_model`. Float models are held to fp32, as cckd's are."""
        import nncf
        import openvino

        image = self.inputs[0].numpy()
        model = openvino.convert_model(self.body, example_input=self.inputs[0], input=list(image.shape))
        if precision == "int8":
            model = nncf.quantize(model, nncf.Dataset([each.numpy() for each in self.inputs]))
        openvino.save_model(model, self.folder / f"{precision}.xml", compress_to_fp16=precision == "fp16")
        settings = {} if precision == "int8" else {"INFERENCE_PRECISION_HINT": "f32"}
        compiled = openvino.compile_model(self.folder / f"{precision}.xml", "CPU", settings)
        return lambda: compiled(image)

    def tflite(self, precision: str) -> Call:
        """`litert_torch.convert` with a channels-last input, and the recipe `static_wi8_ai8`, on every core."""
        import litert_torch
        from ai_edge_litert.interpreter import Interpreter
        from ai_edge_quantizer import quantizer, recipe

        images, path = [each.permute(0, 2, 3, 1).contiguous() for each in self.inputs], self.folder / "fp32.tflite"
        if not path.exists():
            litert_torch.convert(litert_torch.to_channel_last_io(self.body, args=[0]).eval(), (images[0],)).export(
                str(path)
            )
        content = path.read_bytes()
        if precision == "int8":
            job = quantizer.Quantizer(str(path), recipe.static_wi8_ai8())
            ranges = job.calibrate(
                {"serving_default": [{"args_0": each.numpy()} for each in images]}, num_threads=core_count()
            )
            content = bytes(job.quantize(ranges).quantized_model)
        interpreter = Interpreter(model_content=content, num_threads=core_count())
        interpreter.allocate_tensors()
        (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        image = images[0].numpy().astype(source["dtype"])

        def call() -> object:
            interpreter.set_tensor(source["index"], image)
            interpreter.invoke()
            return interpreter.get_tensor(result["index"])

        return call


def interleaved_ms(calls: Mapping[str, Call], rounds: int = 9) -> dict[str, float]:
    """Time the calls in turns, and return each one's median."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1)  # The last runtime's threads spin for a while after its last call.
            times[name] += time_calls(call, seconds=0.2)
    return {name: statistics.median(values) for name, values in times.items()}


def run_process(command: Sequence[str | Path]) -> tuple[float, float]:
    """Run a command to its end. Return its wall time in seconds and its peak memory in MiB. Linux only."""
    start, peak_kib = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # The kernel's own total for a child starts from this process's size, so read the child's status instead.
        while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
            peak_kib = int(rest.split()[0]) if found else peak_kib
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak_kib / 1024
