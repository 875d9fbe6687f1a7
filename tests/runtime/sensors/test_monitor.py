import time

from cckd.profiles import load_profile
from cckd.runtime.sensors import Monitor, Reading, open_sensors
from tests.boards import write_files


def test_a_span_holds_only_its_own_readings_of_real_zones(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    files = {
        "class/thermal/thermal_zone2/type": "unreadable",
        "devices/system/cpu/cpufreq/policy0/scaling_cur_freq": 1500000,
    }
    for zone, (name, millidegrees) in enumerate({"cpu-thermal": 45500, "PMIC-Die": 100000}.items()):
        files |= {
            f"class/thermal/thermal_zone{zone}/type": name,
            f"class/thermal/thermal_zone{zone}/temp": millidegrees,
        }
    write_files(tmp_path / "sys", files)
    start = time.monotonic()
    with Monitor(open_sensors(load_profile("cpu"), tmp_path), interval_s=0.01) as monitor:
        assert monitor.watch(0.5) == Reading(temperature_c=45.5, cpu_mhz=1500)
    assert monitor.between(start - 9, start) == monitor.between(time.monotonic(), time.monotonic() + 9) == Reading()
