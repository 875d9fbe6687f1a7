import pytest

from cckd.runtime.benchmarking import VARIANT_HEADERS, model_row, variant_rows, variant_table
from cckd.runtime.benchmarking.figures import measured_result, with_speedups
from cckd.runtime.benchmarking.job import Outcome, Timing
from cckd.runtime.manifest import Latency, Variant
from cckd.runtime.sensors import Reading


def timing(ms, start=0):
    return Timing(start=start, end=start + 10, runs=5, mean_ms=ms, latency_ms=Latency(ms, ms, ms))


def result(name, ms, monitor=None, **outcome):
    backend, precision = name.split("/")
    variant = Variant(backend=backend, precision=precision, file="model", sha256={}, bytes=1)
    return measured_result(variant, Outcome(model=timing(ms), **outcome), monitor)


class WarmingBoard:
    def between(self, start, end):
        return Reading(power_w=5, temperature_c=50 + end)


def test_an_int8_slower_than_its_own_fp32_shows_both_times_and_a_speedup_below_one():
    results = with_speedups([result("openvino/fp32", 2), result("openvino/int8", 4), result("tflite/int8", 1)])
    rows = [dict(zip(VARIANT_HEADERS, row, strict=True)) for row in variant_rows(results, default="openvino/fp32")]
    assert [(row["p50 ms"], row["Speed-up"], row["Note"]) for row in rows] == [
        ("2.00", "1.00x", "default"),
        ("4.00", "0.50x", ""),
        ("1.00", "n/a", ""),
    ]


def test_other_models_can_head_the_table():
    row = model_row("teacher", 97.5, 94_000_000)
    assert len(row) == len(VARIANT_HEADERS)
    assert variant_table([result("tflite/int8", 1)], [row]).splitlines()[2].split() == ["teacher", "94.00", "97.50"]


def test_energy_is_power_times_latency_and_a_sustained_run_shows_the_slowdown():
    found = result("tflite/int8", 20, WarmingBoard(), sustained=[timing(20), timing(30, start=10)])
    assert found.joules_per_image == pytest.approx(0.1)
    assert found.sustained.slowdown == 1.5
    assert [(each.end_s, each.sensors.temperature_c) for each in found.sustained.windows] == [(10, 60), (20, 70)]
