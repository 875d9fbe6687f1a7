"""The peak memory of this process."""

from __future__ import annotations

import re
from pathlib import Path

from .probe import read_text


def peak_memory_mb() -> float | None:
    """Return the most memory that was resident since this program started, in MiB. None except on Linux.

    `getrusage` would not do: its maximum survives fork and exec, so a small child reports its large parent's.
    """
    found = re.search(r"VmHWM:\s*(\d+) kB", read_text(Path("/proc/self/status")))
    return round(int(found[1]) / 1024, 1) if found else None
