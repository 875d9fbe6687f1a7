"""Facts about this machine's processor."""

from __future__ import annotations

import os
import platform
from pathlib import Path

# The instruction sets that change the speed or the rounding of INT8 and bf16 kernels.
_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16")
_ARM_FEATURES = ("asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve")


def core_count() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cpuinfo() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def cpu_name() -> str:
    """Name the processor as closely as the system tells."""
    info = _cpuinfo()
    return info.get("model name") or info.get("Model") or platform.machine()


def cpu_features() -> list[str]:
    """List the instruction sets that matter to inference. Empty where the system does not tell."""
    info = _cpuinfo()
    present = (info.get("flags") or info.get("Features") or "").split()
    return [feature for feature in _FEATURES + _ARM_FEATURES if feature in present]
