from itertools import count

import pytest

from cckd.runtime.sensors.rapl import Rapl
from tests.boards import write_files


@pytest.mark.parametrize(("after", "watts"), [(96_000_000, 3.0), (10_000_000, 10.0), (90_000_000, None), ("", None)])
def test_packages_alone_count_across_a_wrap_and_a_still_counter_is_unknown(tmp_path, after, watts):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:1": "psys"}
    folder = tmp_path / "sys/class/powercap"
    for zone, name in zones.items():
        write_files(folder / zone, {"name": name, "energy_uj": 90_000_000, "max_energy_range_uj": 100_000_000})
    sensor = Rapl(tmp_path, clock=count(0, 2).__next__)
    assert sensor.read().power_w is None
    write_files(folder, {f"{zone}/energy_uj": after for zone in zones})
    assert sensor.read().power_w == watts
