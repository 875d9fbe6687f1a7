"""Sampling every sensor in the background."""

from __future__ import annotations

import threading
import time
from pathlib import Path
from typing import Sequence

from ...profiles import Profile
from ...profiles.detect import ROOT
from .cpufreq import CpuFreq
from .ina3221 import Ina3221
from .rapl import Rapl
from .reading import INTERVAL_S, Reading, Sensor, merge, summarise
from .tegrastats import Tegrastats
from .thermal import Thermal
from .vcgencmd import Vcgencmd


def open_sensors(profile: Profile, root: Path = ROOT) -> list[Sensor]:
    """Open every source, in order of preference. Those that this machine lacks give empty readings."""
    rails = profile.power_rails
    return [Tegrastats(rails), Ina3221(root, rails), Vcgencmd(), Rapl(root), Thermal(root), CpuFreq(root)]


class Monitor:
    """Records readings while its `with` block runs, and then closes the sensors."""

    def __init__(self, sensors: Sequence[Sensor], interval_s: float = INTERVAL_S) -> None:
        self._sensors = sensors
        self._interval_s = interval_s
        self._samples: list[tuple[float, Reading]] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._record, daemon=True)

    def between(self, start: float, end: float) -> Reading:
        """Summarise a span of `time.monotonic()`, less its first interval, whose reading tells of the time before."""
        return summarise([reading for when, reading in self._samples if start + self._interval_s <= when <= end])

    def watch(self, seconds: float) -> Reading:
        """Wait, and summarise that time."""
        start = time.monotonic()
        time.sleep(seconds)
        return self.between(start, time.monotonic())

    def _record(self) -> None:
        while self._sensors and not self._stop.is_set():
            self._samples.append((time.monotonic(), merge([sensor.read() for sensor in self._sensors])))
            self._stop.wait(self._interval_s)

    def __enter__(self) -> Monitor:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        for sensor in self._sensors:
            sensor.close()
