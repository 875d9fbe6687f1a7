import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from cckd.runtime import CckdError
from cckd.runtime.benchmarking import benchmark, run
from cckd.runtime.cli import main
from cckd.runtime.sensors.memory import peak_memory_mb
from tests.boards import put_library, put_tegrastats, put_tool
from tests.fixtures import colour_graph, write_bundle, write_colours

QUICK = {"quick": True, "seconds": 0.01}
BLUE_AS_RED = [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


@pytest.fixture
def data(tmp_path):
    return write_colours(tmp_path / "data", per_class=4)


@pytest.fixture
def bundle(tmp_path):
    graphs = {"onnxruntime/fp32": colour_graph(), "onnxruntime/int8": colour_graph(BLUE_AS_RED)}
    return write_bundle(tmp_path / "bundle", graphs, **{"onnxruntime/int8": {"within_budget": False}})


def command(tmp_path, *arguments):
    done = CliRunner().invoke(main, ["benchmark", *map(str, arguments), "--json", str(tmp_path / "out.json")])
    return done, json.loads((tmp_path / "out.json").read_text())


def test_classes_map_by_name_and_agreement_is_with_fp32_even_if_it_is_not_timed(bundle, data):
    shutil.rmtree(data / "green")
    result = benchmark(bundle, data, precision="int8", **QUICK)
    (int8,) = result.variants
    assert (result.reference, result.images, result.problems) == ("onnxruntime/fp32", 8, [])
    assert (int8.accuracy, int8.agreement, int8.within_budget) == (50, 50, False)
    assert int8.class_accuracy == {"red": 100, "green": None, "blue": 0}
    assert (int8.speedup, int8.cold_start_ms, int8.throughput, int8.sensors, result.idle) == (None,) * 5


def test_agreement_is_with_the_student_on_the_test_part_when_its_labels_are_given(bundle, data):
    rows = ["red/000.png,red,train", "red/001.png,red,test", "blue/000.png,blue,test"]
    (data / "split.csv").write_text("\n".join(["path,label,split", *rows]))
    result = benchmark(bundle, data / "split.csv", reference_labels=np.array([0, 0]), **QUICK)
    assert result.reference == "student"
    assert [(each.accuracy, each.agreement) for each in result.variants] == [(100, 50), (50, 100)]


def test_the_full_benchmark_reports_every_figure_with_the_boards_sensors(tmp_path, monkeypatch, bundle, data):
    put_tegrastats(monkeypatch, tmp_path, "GR3D_FREQ 40%@900 gpu@44C VDD_IN 3000mW/2000mW")
    put_tool(monkeypatch, tmp_path, "nvpmodel", '[ "$*" = -q ] && printf "NV Power Mode: 15W\\n0\\n"')
    ballast = np.ones(300 << 20, np.uint8)
    options = ["--precision=fp32", "--seconds=0.9", "--batch-sizes=1,3", "--sustained=0.002", "--threads=1"]
    done, saved = command(tmp_path, bundle, "--data", data, *options)
    assert done.exit_code == 0, done.output
    (found,) = saved["variants"]
    assert (found["accuracy"], found["threads"], found["batch"], found["not_run"]) == (100, 1, 1, None)
    assert found["runtime"]["provider"] == "CPUExecutionProvider"
    assert min(found["runs"], found["cold_start_ms"], found["joules_per_image"], found["file_to_label_ms"]["p50"]) > 0
    assert [point["batch"] for point in found["throughput"]] == [1, 3]
    assert (saved["idle"]["power_w"], found["sensors"]["power_w"], saved["device"]["power_mode"]) == (3, 3, "15W")
    assert len(found["sustained"]["windows"]) == 6
    assert "Power source: tegrastats VDD_IN" in done.stdout
    if peak_memory_mb() is not None:
        assert 0 < found["peak_memory_mb"] < ballast.nbytes >> 20


def test_damage_nan_and_a_crash_fail_the_command_but_not_the_other_variants(tmp_path, monkeypatch):
    put_library(monkeypatch, tmp_path, "openvino", "import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    graphs = dict.fromkeys(["openvino/fp32", "tflite/fp32", "onnxruntime/fp32"], colour_graph())
    bundle = write_bundle(tmp_path / "bundle", {"onnxruntime/int8": colour_graph(np.full((3, 3), np.nan)), **graphs})
    (bundle / "tflite.fp32.onnx").write_bytes(b"cut")
    done, saved = command(tmp_path, bundle, "--quick", "--seconds", 0.01)
    *failed, sound = saved["variants"]
    assert (done.exit_code, done.stdout.count("FAILED"), len(saved["problems"])) == (2, 3, 3)
    for variant, cause in zip(failed, ["NaN", "signal 9", "damaged"], strict=True):
        assert (variant["status"], variant["latency_ms"]) == ("failed", None)
        assert cause in variant["not_run"]
    assert (sound["status"], sound["accuracy"], saved["reference"]) == ("ok", None, None)


def test_a_variant_that_hangs_is_stopped(tmp_path, monkeypatch, bundle):
    put_library(monkeypatch, tmp_path, "onnxruntime", "import time; time.sleep(600)")
    result = benchmark(bundle, timeout=0.5, **QUICK)
    assert [(each.status, "--timeout" in each.not_run) for each in result.variants] == [("failed", True)] * 2


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--backend", "openvino"], 2), (["--precision", "int8"], 2)])
def test_a_missing_runtime_fails_only_if_nothing_that_was_asked_for_ran(tmp_path, monkeypatch, options, status):
    put_library(monkeypatch, tmp_path, "openvino", "raise ImportError('not here')")
    bundle = write_bundle(tmp_path / "bundle", dict.fromkeys(["openvino/int8", "onnxruntime/fp32"], colour_graph()))
    done, saved = command(tmp_path, bundle, "--quick", "--seconds", 0.01, *options)
    assert (done.exit_code, saved["variants"][0]["status"]) == (status, "unavailable")
    assert "not here" in done.stdout


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(run, "run_job", lambda *_: pytest.fail("a variant was started"))


@pytest.mark.usefixtures("no_work")
def test_bad_images_and_unknown_classes_are_errors_before_any_work(tmp_path, bundle, data):
    (data / "red/empty.png").touch()
    (data / "blue/cut.png").write_bytes((data / "blue/000.png").read_bytes()[:500])
    with pytest.raises(CckdError, match=r"(?s)cut.png.*empty.png"):
        benchmark(bundle, data)
    (data / "red").rename(data / "mauve")
    done = CliRunner().invoke(main, ["benchmark", str(bundle), "--data", str(data), "--json", str(tmp_path / "o.json")])
    assert (done.exit_code, done.stdout, "mauve" in done.stderr) == (2, "", True)
    assert not (tmp_path / "o.json").exists()


@pytest.mark.usefixtures("no_work")
def test_a_json_file_that_cannot_be_written_is_an_error_before_any_work(bundle):
    done = CliRunner().invoke(main, ["benchmark", str(bundle), "--json", str(bundle / "manifest.json/out.json")])
    assert (done.exit_code, "Cannot write" in done.stderr) == (2, True)


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seconds": float("nan")}, "seconds"),
        ({"batch_sizes": [1, 0]}, "batch sizes"),
        ({"quick": True, "sustained_minutes": 1}, "sustained"),
        ({"reference_labels": [0]}, "each of 12"),
        ({"reference_labels": [3] * 12}, "below 3"),
        ({"backend": "tflite"}, "no tflite variant"),
        ({"profile": "orin"}, "Unknown profile"),
    ],
)
def test_bad_arguments_are_errors_before_any_work(bundle, data, arguments, message):
    with pytest.raises(CckdError, match=message):
        benchmark(bundle, data, **arguments)
