import pytest

from cckd.runtime.sensors import Reading
from cckd.runtime.sensors.vcgencmd import Vcgencmd, parse_throttled
from tests.boards import put_tool

PMIC = """\
  VDD_CORE_A current(7)=2.0A
   3V3_SYS_A current(1)=0.1A
  VDD_CORE_V volt(15)=0.9V
   3V3_SYS_V volt(9)=3.3V
     EXT5V_V volt(24)=5.1V"""


def test_a_pi_5_gives_the_sum_of_its_rails_and_its_present_flags(tmp_path, monkeypatch):
    script = f"case $1 in pmic_read_adc) echo '{PMIC}';; get_throttled) echo throttled=0x50005;; esac"
    put_tool(monkeypatch, tmp_path, "vcgencmd", script)
    reading = Vcgencmd().read()
    assert reading.power_w == pytest.approx(1.8 + 0.33)
    assert reading.throttling == ["undervoltage", "throttled"]


def test_throttling_before_the_run_does_not_count():
    assert parse_throttled("throttled=0xf0000") == []


def test_a_firmware_that_refuses_gives_nothing(tmp_path, monkeypatch):
    put_tool(monkeypatch, tmp_path, "vcgencmd", "echo denied; exit 255")
    assert Vcgencmd().read() == Reading()
