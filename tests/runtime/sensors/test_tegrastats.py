import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.runtime.sensors import Reading
from cckd.runtime.sensors.tegrastats import Tegrastats, parse_tegrastats
from tests.boards import put_tegrastats

RECORDED = Path(__file__).parents[4] / "shared/data/tegrastats.jsonl"
LINE = (
    "01-02-2027 03:04:05 RAM 900/7000MB (lfb 2x4MB) SWAP 7/100MB CPU [5%@700,off,9%@1500] GR3D_FREQ 40%@[900,900] "
    "CV0@-256C PMIC@100C cpu@41.5C/60C gpu@44C VDD_IN 3000mW/2000mW VDD_SOC 800mW/800mW"
)
TOTALS = [["POM_5V_IN"], ["VDD_IN"], ["VIN"], ["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"]]


@pytest.mark.skipif(not RECORDED.exists(), reason="lines from real boards are not beside this checkout")
def test_lines_from_real_boards_give_their_totals():
    records = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    assert records
    for record in records:
        reading = parse_tegrastats(record["line"])
        assert reading.power_w == (record["total_mw"] and record["total_mw"] / 1000), record["board"]
        assert (reading.power_source and reading.power_source.split()[1]) == record["total_from"]
        assert (reading.temperature_c, reading.ram_used_mb) == (record["max_temp_c"], record["ram_used_mb"])


def test_a_whole_line_is_read():
    assert parse_tegrastats(LINE) == Reading(
        power_w=3.0,
        power_source="tegrastats VDD_IN",
        temperature_c=44,
        cpu_mhz=1500,
        gpu_mhz=900,
        gpu_load_percent=40,
        ram_used_mb=900,
    )


@pytest.mark.parametrize(
    ("line", "watts", "rails"),
    [
        ("POM_5V_IN 3000/2000 POM_5V_GPU 500/500", 3.0, "POM_5V_IN"),
        (
            "VDD_GPU_SOC 1000mW/1mW VDD_CPU_CV 0mW/1mW VIN_SYS_5V0 4000mW/1mW VDDQ_VDD2_1V8AO 300mW/1mW",
            5.0,
            "VDD_GPU_SOC+VDD_CPU_CV+VIN_SYS_5V0",
        ),
        (
            "VDD_GPU 1000mW/1mW VDD_CPU_SOC_MSS 2000mW/1mW VIN_SYS_5V0 4000mW/1mW",
            7.0,
            "VDD_GPU+VDD_CPU_SOC_MSS+VIN_SYS_5V0 (a lower bound)",
        ),
    ],
)
def test_the_total_names_its_rails(line, watts, rails):
    assert parse_tegrastats(line) == Reading(power_w=watts, power_source=f"tegrastats {rails}")


def test_a_profiles_rails_come_first_where_present():
    assert parse_tegrastats(LINE, ["VDD_SOC"]).power_w == 0.8
    assert parse_tegrastats(LINE, ["ABSENT"]).power_w == 3.0


@pytest.mark.parametrize(
    "line", ["", "VDD_IN 0mW/0mW", "VDD_GPU_SOC 9mW/9mW VDD_CPU_CV 9mW/9mW", "GPU@-256C CPU [off]"]
)
def test_what_is_absent_or_partial_is_not_zero(line):
    assert parse_tegrastats(line) == Reading()


def test_a_gpu_clock_without_a_load_leaves_the_load_unknown():
    assert parse_tegrastats("GR3D_FREQ @[400,500,400]") == Reading(gpu_mhz=500)


@given(st.sampled_from(TOTALS), st.sampled_from(["", "mW"]), st.integers(1, 2), st.integers(1, 5), st.data())
def test_order_spacing_and_running_figures_do_not_change_the_total(names, unit, running, spaces, data):
    rails = {name: data.draw(st.integers(1, 200_000)) for name in (*names, "VDD_SOC", "NC")}
    fields = [f"{name}{' ' * spaces}{now}{unit}{f'/77{unit}' * running}" for name, now in rails.items()]
    line = (" " * spaces).join(data.draw(st.permutations([*fields, "RAM 5/9MB", "CPU [1%@9]", "GPU@3C", "APE 25"])))
    assert parse_tegrastats(line).power_w == sum(rails[name] for name in names) / 1000


@given(st.integers(0, len(LINE)))
def test_a_cut_line_gives_the_right_power_or_none(length):
    assert parse_tegrastats(LINE[:length]).power_w in (None, 3.0)


@given(st.lists(st.sampled_from(LINE.split()) | st.text(max_size=8)).map(" ".join))
def test_garbled_lines_never_give_zero_power_or_clocks(line):
    reading = parse_tegrastats(line)
    assert all(value is None or value > 0 for value in (reading.power_w, reading.cpu_mhz, reading.gpu_mhz))


def test_the_sensor_follows_its_process_and_ends_it(tmp_path, monkeypatch):
    put_tegrastats(monkeypatch, tmp_path, LINE)
    sensor, deadline = Tegrastats(), time.monotonic() + 30
    while (reading := sensor.read()) == Reading() and time.monotonic() < deadline:
        time.sleep(0.02)
    sensor.close()
    assert reading.power_w == 3.0
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
