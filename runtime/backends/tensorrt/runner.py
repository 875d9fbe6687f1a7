"""Running an engine, through the name-based API that TensorRT 8.5 to 11 share."""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import CckdError
from ..base import Logits
from .builder import Settings
from .cuda import Cuda
from .library import failure, logger_of

# Not `trt.nptype`: in 8.5 it fails with NumPy 1.24 and later.
_TYPES = {"UINT8": np.uint8, "HALF": np.float16, "FLOAT": np.float32}


class EngineRefusedError(CckdError):
    """TensorRT cannot deserialize an engine."""


class Runner:
    """A loaded engine, with its stream and its buffers. Any thread may use it, one at a time."""

    def __init__(self, trt: ModuleType, cuda: Cuda, plan: bytes, settings: Settings) -> None:
        self._trt, self._cuda = trt, cuda
        logger = logger_of(trt)
        logger.errors.clear()
        self._runtime = trt.Runtime(logger)
        if settings.dla_core is not None:
            self._runtime.DLA_core = settings.dla_core
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise failure(trt, "cannot load the engine", EngineRefusedError)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise failure(trt, "cannot create an execution context")

        self._input_name, output_name = self._first(trt.TensorIOMode.INPUT), self._first(trt.TensorIOMode.OUTPUT)
        #: The batch size is -1 where it is dynamic.
        self.input_shape = tuple(self._engine.get_tensor_shape(self._input_name))
        self.input_dtype = self._dtype(self._input_name)
        self._capacity = self._batch = self.input_shape[0]
        if self._capacity < 0:
            self._capacity = settings.max_batch
            self._resize(self._capacity)

        with ExitStack() as owner:
            self._stream = cuda.stream(owner)
            buffers = []
            for name in (self._input_name, output_name):
                buffers.append(cuda.buffer(tuple(self._context.get_tensor_shape(name)), self._dtype(name), owner))
                if not self._context.set_tensor_address(name, buffers[-1].device_address):
                    raise failure(trt, f"refuses the buffer of '{name}'")
            self._input, self._output = buffers
            self._free = weakref.finalize(self, owner.pop_all().close)

    def run(self, batch: NDArray[Any]) -> Logits:
        """Run N x C x H x W pixels, in pieces that the engine takes, and return new logits once the GPU is done."""
        if not self._free.alive:
            raise CckdError("This TensorRT engine is closed.")
        cuda = self._cuda
        cuda.activate()
        logits = np.empty((len(batch), *self._output.host.shape[1:]), np.float32)
        for start in range(0, len(batch), self._capacity):
            rows = min(self._capacity, len(batch) - start)
            if rows != self._batch:
                self._resize(rows)
            self._input.host[:rows] = batch[start : start + rows]
            try:
                cuda.upload(self._input, rows, self._stream)
                if not self._context.execute_async_v3(self._stream):
                    raise failure(self._trt, "cannot run the engine")
                cuda.download(self._output, rows, self._stream)
            finally:  # Queued work must end before its context or its buffers are changed or freed.
                cuda.synchronize(self._stream)
            logits[start : start + rows] = self._output.host[:rows]
        return logits

    def close(self) -> None:
        """Free the engine and its memory. It may be called twice."""
        # Each of these must go before the one that made it.
        self._context = self._engine = self._runtime = None
        self._free()

    def _first(self, mode: Any) -> str:
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        return next(name for name in names if self._engine.get_tensor_mode(name) == mode)

    def _dtype(self, name: str) -> np.dtype[Any]:
        kind = self._engine.get_tensor_dtype(name).name
        if kind not in _TYPES:
            raise CckdError(f"The engine's tensor '{name}' has type {kind}; cckd takes {', '.join(_TYPES)}.")
        return np.dtype(_TYPES[kind])

    def _resize(self, rows: int) -> None:
        if not self._context.set_input_shape(self._input_name, (rows, *self.input_shape[1:])):
            raise failure(self._trt, f"refuses a batch of {rows}")
        self._batch = rows
