from cckd.runtime.sensors import Reading
from cckd.runtime.sensors.ina3221 import Ina3221
from tests.boards import write_files


def test_jetpack_4_rails_are_found_by_label(tmp_path):
    files = {"rail_name_0": "POM_5V_GPU", "in_power0_input": 400, "rail_name_2": "POM_5V_IN", "in_power2_input": 2500}
    write_files(tmp_path / "sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0", files)
    assert Ina3221(tmp_path).read() == Reading(power_w=2.5, power_source="INA3221 POM_5V_IN")


def test_later_rails_are_volts_times_amperes_and_an_unreadable_one_is_no_total(tmp_path):
    files = {"in2_label": "VDD_IN", "in2_input": 5000, "curr2_input": 1200, "in7_label": "sum of shunt voltages"}
    folder = write_files(tmp_path / "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3", files)
    sensor = Ina3221(tmp_path)
    assert sensor.read().power_w == 6.0
    (folder / "curr2_input").unlink()
    assert sensor.read() == Reading()
