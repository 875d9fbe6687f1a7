"""The kernel's thermal zones."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

from .probe import read_integer, read_text
from .reading import Reading, Sensor

_SWITCHED_OFF_C = -256


def hottest(zones: Iterable[tuple[str, float]]) -> float | None:
    """Return the highest real temperature of (name, degrees) pairs. A Jetson's PMIC zone is a constant."""
    real = [degrees for name, degrees in zones if degrees > _SWITCHED_OFF_C and "pmic" not in name.lower()]
    return max(real, default=None)


class Thermal(Sensor):
    """Gives the hottest zone."""

    def __init__(self, root: Path) -> None:
        zones = (root / "sys/class/thermal").glob("thermal_zone*")
        self._zones = [(read_text(zone / "type"), zone / "temp") for zone in zones]

    def read(self) -> Reading:
        millidegrees = [(name, read_integer(file)) for name, file in self._zones]
        return Reading(temperature_c=hottest((name, value / 1000) for name, value in millidegrees if value))
