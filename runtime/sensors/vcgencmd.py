"""A Raspberry Pi's firmware: its throttling flags and, on a Pi 5, the power of its PMIC."""

from __future__ import annotations

import re
import shutil

from .probe import tool_output
from .reading import Reading, Sensor

# Bits 0 to 3. Bits 16 to 19 repeat them for any time since boot, which says nothing about this run.
_REASONS = ("undervoltage", "frequency cap", "throttled", "soft temperature limit")
_CHANNEL = re.compile(r"(\w+)_([AV])\s+(?:current|volt)\(\d+\)=(\d+(?:\.\d+)?)")


def parse_pmic(text: str) -> float | None:
    """Return the watts of `vcgencmd pmic_read_adc`: volts times amperes, over the rails that give both."""
    values = {(rail, unit): float(value) for rail, unit, value in _CHANNEL.findall(text)}
    return sum(value * values.get((rail, "V"), 0) for (rail, unit), value in values.items() if unit == "A") or None


def parse_throttled(text: str) -> list[str] | None:
    """Return the present reasons in the output of `vcgencmd get_throttled`."""
    found = re.search(r"throttled=(0x[0-9a-fA-F]+)", text)
    return [reason for bit, reason in enumerate(_REASONS) if int(found[1], 16) >> bit & 1] if found else None


class Vcgencmd(Sensor):
    """Asks the firmware. Each question starts a process, so one that had no answer at first is not asked again."""

    def __init__(self) -> None:
        self._has_flags = self._has_pmic = shutil.which("vcgencmd") is not None
        first = self.read()
        self._has_flags, self._has_pmic = first.throttling is not None, first.power_w is not None

    def read(self) -> Reading:
        watts = parse_pmic(tool_output("vcgencmd", "pmic_read_adc")) if self._has_pmic else None
        return Reading(
            power_w=watts,
            power_source="PMIC rails (without 5 V loads)" if watts else None,
            throttling=parse_throttled(tool_output("vcgencmd", "get_throttled")) if self._has_flags else None,
        )
