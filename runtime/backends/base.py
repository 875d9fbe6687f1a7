"""The interface of every runtime: open, run a NumPy batch, close."""

from __future__ import annotations

import importlib.util
from abc import ABC, abstractmethod
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...profiles import Profile, jetpack_version
from ..errors import CckdError, UnavailableError

Logits = NDArray[np.float32]


class Options(NamedTuple):
    """How to open a model."""

    precision: str
    threads: int
    profile: Profile
    #: For ONNX Runtime: round at each Q/DQ pair and compute in float, as a stand-in for the graph's own runtime.
    simulate: bool = False


class RuntimeInfo(NamedTuple):
    """What really runs the model."""

    version: str
    #: The execution provider or device.
    provider: str
    #: The precision of the arithmetic, which can differ from the file's.
    precision: str


def import_runtime(module: str, backend: str) -> ModuleType:
    """Import a runtime's library, or raise UnavailableError with what installs it on this machine."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from ..remedies import remedy, this_host

        advice = remedy(backend, this_host(jetpack_version()))
        raise UnavailableError(f"Cannot import {module} ({error}). To fix that: {advice}") from error


class Backend(ABC):
    """An open model. One thread at a time may use it.

    A subclass loads the file in `__init__`, calls `_declare_input`, sets `info` and defines `_run`.
    """

    #: The libraries that can serve, in order of preference.
    libraries: ClassVar[tuple[str, ...]]
    #: Whether the model runs off the CPU, so that one instance should serve all the threads that decode.
    accelerated: ClassVar[bool] = False
    info: RuntimeInfo

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options

    @classmethod
    def installed(cls) -> bool:
        """Tell whether the runtime's library is present, without importing it."""
        return any(importlib.util.find_spec(library) for library in cls.libraries)

    def _declare_input(self, shape: Sequence[object], dtype: DTypeLike, usually_first: bool = True) -> None:
        """Take the layout, the type and any fixed batch size from the model file's own input.

        `usually_first` places the channels where the shape cannot tell: with as many bands as pixels a side.
        """
        batch, *dims = shape
        self._fixed_batch = batch if isinstance(batch, int) and batch > 0 else None
        self._channels_first = dims[1] == dims[2] and (usually_first or dims[0] != dims[1])
        self._image_shape = (*dims[1:], dims[0]) if self._channels_first else tuple(dims)
        self._dtype = np.dtype(dtype)

    def run(self, images: NDArray[np.uint8]) -> Logits:
        """Turn N x H x W x C uint8 images into new N x classes logits. Returns once the device has finished."""
        if images.dtype != np.uint8 or images.shape[1:] != self._image_shape or not len(images):
            raise CckdError(
                f"{self.path} takes a batch of uint8 images of shape {self._image_shape}, "
                f"not {images.dtype} of shape {images.shape}."
            )
        step = self._fixed_batch or len(images)
        if len(images) == step:
            return self._run(self._encode(images.transpose(0, 3, 1, 2) if self._channels_first else images))
        padded = np.concatenate([images, np.zeros((-len(images) % step, *images.shape[1:]), np.uint8)])
        return np.concatenate([self.run(padded[at : at + step]) for at in range(0, len(padded), step)])[: len(images)]

    def _encode(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        """Convert pixels, already in the model's layout, to its input type."""
        return np.ascontiguousarray(pixels, dtype=self._dtype)

    @abstractmethod
    def _run(self, batch: NDArray[Any]) -> Logits:
        """Run one contiguous batch in the model's own layout and type."""

    @abstractmethod
    def close(self) -> None:
        """Free the model. It may be called twice."""

    def __enter__(self) -> Backend:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
