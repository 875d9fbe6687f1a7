"""The energy counters of Intel and AMD processors."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable

from .probe import read_integer, read_text
from .reading import Reading, Sensor


def package_zones(root: Path) -> list[Path]:
    """List the counters of whole processors. The other zones lie inside these, or overlap them."""
    zones = sorted((root / "sys/class/powercap").glob("intel-rapl:*"))
    return [zone for zone in zones if read_text(zone / "name").startswith("package-")]


class Rapl(Sensor):
    """Gives the mean power since the last reading, so the first reading is empty."""

    def __init__(self, root: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._zones = package_zones(root)
        self._clock = clock
        self._last: tuple[float, list[int | None]] | None = None

    def read(self) -> Reading:
        now, counters = self._clock(), [read_integer(zone / "energy_uj") for zone in self._zones]
        last, self._last = self._last, (now, counters)
        if last is None or now <= last[0]:
            return Reading()
        microjoules = 0
        for zone, before, after in zip(self._zones, last[1], counters):
            if before is None or after is None:
                return Reading()
            wrap = read_integer(zone / "max_energy_range_uj") if after < before else 0
            if wrap is None:
                return Reading()
            microjoules += after - before + wrap
        if microjoules <= 0:  # A virtual machine can show counters that never move.
            return Reading()
        return Reading(power_w=microjoules / 1e6 / (now - last[0]), power_source="RAPL (processor packages only)")
