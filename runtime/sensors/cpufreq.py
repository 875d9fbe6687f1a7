"""The kernel's record of the processor's clocks."""

from __future__ import annotations

from pathlib import Path

from .probe import read_integer
from .reading import Reading, Sensor


class CpuFreq(Sensor):
    """Gives the clock of the fastest core."""

    def __init__(self, root: Path) -> None:
        self._policies = list((root / "sys/devices/system/cpu/cpufreq").glob("policy*"))

    def read(self) -> Reading:
        return Reading(cpu_mhz=max(self._kilohertz("cur"), default=0) / 1000 or None)

    def pinned(self) -> bool | None:
        """Tell whether every core is held at one clock, as after `jetson_clocks`."""
        lowest = self._kilohertz("min")
        return lowest == self._kilohertz("max") if lowest else None

    def _kilohertz(self, which: str) -> list[int]:
        return list(filter(None, (read_integer(policy / f"scaling_{which}_freq") for policy in self._policies)))
