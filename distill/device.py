"""Where training runs and at what precision: one code path for CUDA and the CPU."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch

from ..runtime.machine import core_count
from ..runtime.parallel import thread_map
from ..runtime.preprocess import Pixels
from .winograd import Winograd

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Device(NamedTuple):
    """A torch device, and the type of its mixed-precision arithmetic."""

    torch_device: torch.device
    dtype: torch.dtype

    def arithmetic(self) -> AbstractContextManager[object]:
        """Return the context in which networks run: mixed precision, or else Winograd's method where it was timed."""
        if self.dtype in (torch.float16, torch.bfloat16):
            return torch.autocast(self.torch_device.type, self.dtype)
        avx2 = self.torch_device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
        return Winograd() if avx2 else nullcontext()

    def scaler(self) -> torch.amp.GradScaler:
        """Return a gradient scaler, which does nothing unless the type is fp16."""
        return torch.amp.GradScaler(self.torch_device.type, enabled=self.dtype == torch.float16)

    def place[M: torch.nn.Module](self, module: M) -> M:
        """Move a network here, with its convolutions channels-last."""
        return module.to(self.torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def images(self, pixels: Pixels) -> torch.Tensor:
        """Move N x H x W x 3 pixels here, as a channels-last N x 3 x H x W uint8 tensor."""
        return torch.from_numpy(pixels).to(self.torch_device, non_blocking=True).permute(0, 3, 1, 2)

    def prefetch[T, R](self, prepare: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
        """Prepare batches in order: on threads that keep a GPU fed, or in turn where the cores are busy training."""
        return (
            map(prepare, jobs) if self.torch_device.type == "cpu" else thread_map(prepare, jobs, min(core_count(), 8))
        )


CPU_FP32 = Device(torch.device("cpu"), torch.float32)


def training_device() -> Device:
    """Choose CUDA where there is a GPU, else the CPU, with the fastest type that it has in hardware."""
    if torch.cuda.is_available():
        # Without this, cuDNN adds gradients up in a different order each time, and a resumed run drifts.
        torch.backends.cudnn.deterministic = True
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device(torch.device("cuda"), torch.bfloat16 if native_bf16 else torch.float16)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations in the process. Otherwise every step maps and faults them in anew.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
    features = torch.cpu.get_capabilities()
    native_bf16 = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return Device(torch.device("cpu"), torch.bfloat16 if native_bf16 else torch.float32)
