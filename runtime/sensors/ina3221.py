"""A Jetson's INA3221 power monitors, read from the kernel. They serve where tegrastats is absent, as in a container."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from .probe import read_integer, read_text
from .rails import total_power
from .reading import Reading, Sensor


class Ina3221(Sensor):
    """Finds rails by their labels, since the channel numbers differ between boards."""

    def __init__(self, root: Path, power_rails: Sequence[str] = ()) -> None:
        drivers = root / "sys/bus/i2c/drivers"
        self._power_rails = power_rails
        # JetPack 4 gives milliwatts; later ones give millivolts and milliamperes.
        self._power_files = {
            read_text(label): label.with_name(f"in_power{label.name[-1]}_input")
            for label in drivers.glob("ina3221x/*/iio:device*/rail_name_[0-2]")
        }
        self._volt_and_current_files = {
            read_text(label): [label.with_name(f"{kind}{label.name[2]}_input") for kind in ("in", "curr")]
            for label in drivers.glob("ina3221/*/hwmon/hwmon*/in[1-3]_label")
        }

    def read(self) -> Reading:
        rails_mw: dict[str, float] = {}
        for name, file in self._power_files.items():
            milliwatts = read_integer(file)
            if milliwatts is not None:
                rails_mw[name] = milliwatts
        for name, files in self._volt_and_current_files.items():
            millivolts, milliamperes = map(read_integer, files)
            if millivolts is not None and milliamperes is not None:
                rails_mw[name] = millivolts * milliamperes / 1000
        return total_power("INA3221", rails_mw, self._power_rails)
