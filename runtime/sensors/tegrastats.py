"""NVIDIA's tegrastats, from JetPack 3 to 7."""

from __future__ import annotations

import re
import subprocess
import threading
import time
from contextlib import suppress
from typing import IO, Sequence

import msgspec

from .rails import total_power
from .reading import INTERVAL_S, Reading, Sensor
from .thermal import hottest

_RAIL = re.compile(r"(?<!\S)([A-Z]\w*)\s+(\d{1,9})(?:mW)?(?:/\d+(?:mW)?){1,2}(?!\S)")
_ZONE = re.compile(r"(?<!\S)([\w-]+)@(-?\d{1,4}(?:\.\d+)?)C")
_RAM = re.compile(r"\bRAM\s+(\d{1,9})/\d+MB")
_CPU = re.compile(r"\bCPU\s+(\[[^\]]*\](?:@\d+)?)", re.IGNORECASE)
_GPU = re.compile(r"\bGR3D(?:_FREQ)?\s+(?:(\d{1,3})%)?(@\S+)?")
_STALE_AFTER_S = 2.0


def parse_tegrastats(line: str, power_rails: Sequence[str] = ()) -> Reading:
    """Read one line. Each rail counts with its first value, the present one; the others are running figures."""
    rails_mw = {name: float(now) for name, now in _RAIL.findall(line)}
    ram, cpu, gpu = _RAM.search(line), _CPU.search(line), _GPU.search(line)
    return msgspec.structs.replace(
        total_power("tegrastats", rails_mw, power_rails),
        temperature_c=hottest((zone, float(degrees)) for zone, degrees in _ZONE.findall(line)),
        cpu_mhz=_fastest(re.findall(r"@(\d{1,5})", cpu[1])) if cpu else None,
        gpu_mhz=_fastest(re.findall(r"\d{1,5}", gpu[2])) if gpu and gpu[2] else None,
        gpu_load_percent=float(gpu[1]) if gpu and gpu[1] else None,
        ram_used_mb=float(ram[1]) if ram else None,
    )


def _fastest(clocks_mhz: list[str]) -> float | None:
    return max(map(float, clocks_mhz), default=0) or None  # A unit that is switched off prints 0.


class Tegrastats(Sensor):
    """Follows a tegrastats process of its own, and leaves any other alone."""

    def __init__(self, power_rails: Sequence[str] = ()) -> None:
        self._power_rails = power_rails
        self._latest = (0.0, "")
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                ["tegrastats", "--interval", str(round(INTERVAL_S * 1000))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            threading.Thread(target=self._follow, args=(self._process.stdout,), daemon=True).start()

    def _follow(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._latest = (time.monotonic(), line.decode(errors="replace"))

    def read(self) -> Reading:
        when, line = self._latest
        fresh = line and time.monotonic() - when < _STALE_AFTER_S
        return parse_tegrastats(line, self._power_rails) if fresh else Reading()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
