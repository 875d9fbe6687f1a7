"""The few calls of the CUDA runtime that inference needs, through ctypes, so that a board needs no CUDA package."""

from __future__ import annotations

import ctypes
import sys
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...errors import CckdError, UnavailableError

# Undeclared, ctypes would cut pointers and sizes to 32 bits.
_SIGNATURES: dict[str, list[Any]] = {
    "cudaGetErrorString": [c_int],
    "cudaGetDeviceCount": [POINTER(c_int)],
    "cudaGetDevice": [POINTER(c_int)],
    "cudaSetDevice": [c_int],
    "cudaGetDeviceProperties": [c_void_p, c_int],
    "cudaDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cudaMalloc": [POINTER(c_void_p), c_size_t],
    "cudaFree": [c_void_p],
    "cudaHostAlloc": [POINTER(c_void_p), c_size_t, c_uint],
    "cudaFreeHost": [c_void_p],
    "cudaMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_int, c_void_p],
    "cudaStreamCreate": [POINTER(c_void_p)],
    "cudaStreamSynchronize": [c_void_p],
    "cudaStreamDestroy": [c_void_p],
}
_TO_DEVICE, _TO_HOST = 1, 2
_MULTIPROCESSORS, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76
# cudaDeviceProp changes between releases, but starts with the name and stays far below this size.
_PROPERTIES_BYTES = 16384


class Buffer(NamedTuple):
    """An array in pinned host memory, and as much memory on the GPU."""

    host: NDArray[Any]
    host_address: int
    device_address: int


class Cuda:
    """One GPU: the current one of the thread that makes this object. Raises CckdError if the library sees none."""

    def __init__(self, library: Any) -> None:
        self._library = library
        for name, arguments in _SIGNATURES.items():
            getattr(library, name).argtypes = arguments
        library.cudaGetErrorString.restype = c_char_p
        if not self._ask("cudaGetDeviceCount", c_int):
            raise CckdError("CUDA sees no GPU.")
        self._device = self._ask("cudaGetDevice", c_int)

    def describe(self) -> str:
        """Name the GPU. Every Orin calls itself "Orin", so the count of multiprocessors is part of the name."""
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        self._call("cudaGetDeviceProperties", properties, self._device)
        major, minor, count = (
            self._ask("cudaDeviceGetAttribute", c_int, attribute, self._device)
            for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _MULTIPROCESSORS)
        )
        return f"{properties.value.decode(errors='replace')} (sm_{major}{minor}, {count} SMs)"

    def activate(self) -> None:
        """Make this GPU the calling thread's current one."""
        self._call("cudaSetDevice", self._device)

    def stream(self, owner: ExitStack) -> int:
        """Create a stream that lasts until `owner` closes."""
        stream = self._ask("cudaStreamCreate", c_void_p)
        owner.callback(self._library.cudaStreamDestroy, stream)
        return stream

    def buffer(self, shape: tuple[int, ...], dtype: DTypeLike, owner: ExitStack) -> Buffer:
        """Allocate a buffer that lasts until `owner` closes. Its array must not be touched after that."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        host = self._ask("cudaHostAlloc", c_void_p, size, 0)
        owner.callback(self._library.cudaFreeHost, host)
        device = self._ask("cudaMalloc", c_void_p, size)
        owner.callback(self._library.cudaFree, device)
        memory = memoryview((ctypes.c_ubyte * size).from_address(host))
        return Buffer(np.frombuffer(memory, dtype).reshape(shape), host, device)

    def upload(self, buffer: Buffer, rows: int, stream: int) -> None:
        """Queue a copy of the first rows to the GPU."""
        size = rows * buffer.host.strides[0]
        self._call("cudaMemcpyAsync", buffer.device_address, buffer.host_address, size, _TO_DEVICE, stream)

    def download(self, buffer: Buffer, rows: int, stream: int) -> None:
        """Queue a copy of the first rows from the GPU."""
        size = rows * buffer.host.strides[0]
        self._call("cudaMemcpyAsync", buffer.host_address, buffer.device_address, size, _TO_HOST, stream)

    def synchronize(self, stream: int) -> None:
        """Wait until the stream's work is done."""
        self._call("cudaStreamSynchronize", stream)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status:
            reason = self._library.cudaGetErrorString(status).decode(errors="replace")
            raise CckdError(f"{name} failed with CUDA error {status}: {reason}.")

    def _ask(self, name: str, kind: type[c_int | c_void_p], *arguments: object) -> int:
        """Call a function that returns its result through its first argument."""
        result = kind()
        self._call(name, byref(result), *arguments)
        return result.value or 0


def open_cuda() -> Cuda:
    """Load the first CUDA runtime that sees a GPU, or raise UnavailableError with the fix."""
    refusal = None
    for name in library_names():
        try:
            library = load_library(name)
        except OSError:
            continue
        try:
            return Cuda(library)
        except CckdError as error:  # A runtime can be too new for the driver, with an older one further on.
            refusal = refusal or error
    if refusal:
        raise UnavailableError(
            f"TensorRT has no GPU to run on. {refusal} Check the NVIDIA driver and CUDA_VISIBLE_DEVICES, "
            "start a container with --runtime nvidia, or choose another backend."
        ) from refusal
    raise UnavailableError(
        "Cannot load the CUDA runtime, libcudart. On a Jetson, run: sudo apt install nvidia-jetpack\n"
        "Elsewhere, run: pip install nvidia-cuda-runtime"
    )


def library_names() -> Iterator[str]:
    """Yield the places of the CUDA runtime: the toolkit's folder, the loader's search path, then NVIDIA's wheels."""
    yield from map(str, sorted(Path("/usr/local/cuda/lib64").glob("libcudart.so*")))
    yield from ("libcudart.so", "libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0")
    yield from ("cudart64_13.dll", "cudart64_12.dll")
    for folder in sys.path:
        for pattern in ("*/lib/libcudart.so*", "*/bin/**/cudart64_*.dll"):
            yield from map(str, sorted(Path(folder, "nvidia").glob(pattern)))


def load_library(name: str) -> Any:
    """Load a shared library. Raises OSError if there is none of that name."""
    return ctypes.CDLL(name)
