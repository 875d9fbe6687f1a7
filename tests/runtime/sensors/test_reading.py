from cckd.runtime.sensors.reading import Reading, merge, summarise


def test_each_figure_comes_from_the_first_sensor_that_has_it():
    readings = [Reading(gpu_load_percent=0), Reading(gpu_load_percent=9, temperature_c=40)]
    assert merge(readings) == Reading(gpu_load_percent=0, temperature_c=40)


def test_a_summary_skips_gaps_and_never_mixes_power_sources():
    readings = [
        Reading(power_w=100, power_source="b", temperature_c=50, throttling=[]),
        Reading(power_w=2, power_source="a", temperature_c=70, throttling=["throttled"]),
        Reading(),
        Reading(power_w=4, power_source="a", temperature_c=60),
    ]
    assert summarise(readings) == Reading(power_w=3, power_source="a", temperature_c=70, throttling=["throttled"])
    assert summarise([]) == Reading()
