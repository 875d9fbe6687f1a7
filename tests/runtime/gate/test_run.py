import json
import shutil
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from cckd.runtime import CckdError, UnavailableError
from cckd.runtime.backends import open_backend
from cckd.runtime.gate import assert_passes, check
from cckd.runtime.machine import cpu_features
from cckd.runtime.manifest import Latency
from tests.fixtures import colour_graph, write_bundle, write_colours

FP32, INT8 = "onnxruntime/fp32", "onnxruntime/int8"
SWAPPED = np.eye(3)[::-1]


@pytest.fixture
def data(tmp_path):
    return write_colours(tmp_path / "data")


@pytest.fixture
def sound(tmp_path):
    return write_bundle(tmp_path / "sound")


@pytest.fixture
def latency(monkeypatch):
    """Every timing gives the value in this list."""
    times_ms = [10.0]
    monkeypatch.setattr("cckd.runtime.gate.measure.time_calls", lambda *_: times_ms)
    return times_ms


@pytest.fixture
def no_openvino(monkeypatch):
    def without(name, *rest):
        if name == "openvino":
            raise UnavailableError("Cannot import openvino.")
        return open_backend(name, *rest)

    monkeypatch.setattr("cckd.runtime.bundle.open_backend", without)


def with_int8(folder, weights, **settings):
    return write_bundle(folder, {FP32: colour_graph(), INT8: colour_graph(weights)}, **settings)


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def failed(result):
    found = {(owner, each.name): each.message for owner, each in result.all_checks() if each.status == "failed"}
    assert result.passed == bool(result) == (not found)
    return found


def test_a_sound_bundle_passes_and_the_machine_is_recorded(sound, data):
    result = assert_passes(sound, data)
    int8 = result.variants[1]
    assert (result.reference, result.images, int8.accuracy, int8.drop, int8.agreement) == (FP32, 30, 100, 0, 100)
    assert (result.device.cpu_features, int8.runtime.version) == (cpu_features(), onnxruntime.__version__)
    assert "30 images are too few to see a drop of 0.5" in result.notes[-1]


def test_too_few_images_are_noted_once_however_many_variants(tmp_path, data):
    bundle = write_bundle(tmp_path / "bundle", dict.fromkeys((FP32, "onnxruntime/fp16", INT8), colour_graph()))
    assert sum("too few" in note for note in check(bundle, data).notes) == 1


def test_swapped_colours_fail_with_both_scores_and_the_flipped_images(tmp_path, data):
    bundle = with_int8(tmp_path / "b", SWAPPED)
    result = check(bundle, data)
    assert "33.33%, FP32 100.00%" in failed(result)[INT8, "drop against FP32"]
    int8 = result.variants[1]
    assert (len(int8.flips), int8.flips[0].path, int8.worst_class_drop) == (20, "blue/000.png", 100)
    with pytest.raises(AssertionError, match="cckd check FAILED"):
        assert_passes(bundle, data)
    assert check(bundle, data, max_drop=100).passed


def test_one_lost_image_passes_by_default_but_not_a_stated_bound_or_after_exports_mark(tmp_path, data):
    Image.new("RGB", (32, 32), (110, 100, 0)).save(data / "red" / "close.png")
    weights = np.diag([1, 1.2, 1])
    bundle = with_int8(tmp_path / "b", weights)
    assert check(bundle, data).passed
    assert list(failed(check(bundle, data, max_drop=3))) == [(INT8, "drop against FP32")]
    assert list(failed(check(bundle, data, max_class_drop=9))) == [(INT8, "class drop against FP32")]
    assert list(failed(check(bundle, data, min_agreement=99))) == [(INT8, "agreement")]
    marked = check(with_int8(tmp_path / "marked", weights, **{INT8: {"within_budget": False}}), data)
    assert list(failed(marked)) == [(INT8, "drop against FP32")]
    assert "over budget" in marked.notes[-1]


def test_shuffled_class_names_fail_against_exports_score(sound, data):
    edit_json(sound / "manifest.json", reference={"images": 30, "accuracy": 100})
    assert check(sound, data).passed
    edit_json(sound / "manifest.json", classes=["green", "red", "blue"])
    assert list(failed(check(sound, data))) == [(FP32, "accuracy against export")]
    assert check(sound, data, min_accuracy=30).passed
    assert list(failed(check(sound, data, min_accuracy=90))) == [(FP32, "accuracy"), (INT8, "accuracy")]


@pytest.mark.parametrize(("weights", "cause"), [(np.full((3, 3), np.nan), "NaN"), (np.eye(3, 4), "for 3 classes")])
def test_unusable_outputs_fail(tmp_path, data, weights, cause):
    assert cause in failed(check(with_int8(tmp_path / "b", weights), data))[INT8, "runs"]


@pytest.mark.parametrize("cause", ["missing", "damaged"])
def test_a_bad_file_fails_even_where_its_runtime_is_absent(tmp_path, data, no_openvino, cause):
    bundle = write_bundle(tmp_path / "b", {FP32: colour_graph(), "openvino/int8": colour_graph()})
    file = bundle / "openvino.int8.onnx"
    file.unlink() if cause == "missing" else file.write_bytes(b"half")
    assert cause in failed(check(bundle, data))["openvino/int8", "runs"]


def test_a_variant_that_cannot_run_here_fails_only_if_asked_for(tmp_path, data, no_openvino):
    bundle = write_bundle(tmp_path / "b", {FP32: colour_graph(), "openvino/int8": colour_graph()})
    assert assert_passes(bundle, data).variants[1].status == "not run"
    assert ("openvino/int8", "runs") in failed(check(bundle, data, backend="openvino"))
    assert ("openvino/int8", "runs") in failed(check(bundle, data, require=["openvino/int8"]))
    assert ("bundle", "variants run") in failed(check(bundle, data, precision="int8"))


def test_without_an_fp32_that_runs_the_gate_does_not_pass(tmp_path, data, no_openvino):
    bundle = write_bundle(tmp_path / "b", {"openvino/fp32": colour_graph(), INT8: colour_graph()})
    assert list(failed(check(bundle, data))) == [("bundle", "FP32 reference")]


def test_another_fp32_is_the_reference_when_onnxruntimes_is_absent(tmp_path, data, monkeypatch):
    monkeypatch.setattr("cckd.runtime.bundle.open_backend", lambda _, *rest: open_backend("onnxruntime", *rest))
    bundle = write_bundle(tmp_path / "b", {INT8: colour_graph(), "tflite/fp32": colour_graph()})
    assert assert_passes(bundle, data).reference == "tflite/fp32"


def test_size_and_latency_bounds_spare_a_reference_that_was_not_chosen(sound, data, latency):
    result = check(sound, data, precision="int8", max_size_mb=1e-5, max_latency_ms=9.9)
    assert list(failed(result)) == [(INT8, "latency"), (INT8, "size")]
    assert result.variants[1].latency_ms == Latency(10, 10, 10)
    assert check(sound, data, max_size_mb=1, max_latency_ms=10).passed


def test_labels_map_by_name_when_a_class_is_absent_and_a_strange_one_is_an_error(sound, data):
    shutil.move(data / "green", data.parent / "green")
    assert assert_passes(sound, data).variants[1].class_accuracy == {"red": 100, "green": None, "blue": 100}
    shutil.move(data.parent / "green", data / "yellow")
    with pytest.raises(CckdError, match="'yellow'"):
        check(sound, data)


def test_only_the_test_part_is_scored(sound, tmp_path):
    write_colours(tmp_path / "split" / "train", per_class=3)
    write_colours(tmp_path / "split" / "test", per_class=2)
    assert check(sound, tmp_path / "split").images == 6


class TestBaseline:
    @pytest.fixture
    def baseline(self, tmp_path, sound, data, latency):
        assert_passes(sound, data, write_baseline=tmp_path / "baseline.json")
        return tmp_path / "baseline.json"

    def test_it_names_no_local_path_and_fits_a_moved_copy_of_the_images(self, tmp_path, sound, data, baseline):
        assert tmp_path.name not in baseline.read_text()
        moved = data.rename(tmp_path / "moved")
        (moved / "red" / "000.png").rename(moved / "red" / "renamed.png")
        assert not any("differ" in note for note in assert_passes(sound, moved, baseline=baseline).notes)

    @pytest.mark.parametrize("same_images", [True, False])
    def test_it_catches_a_fault_in_every_variant_and_is_not_overwritten(self, tmp_path, data, baseline, same_images):
        bundle = write_bundle(tmp_path / "b", dict.fromkeys((FP32, INT8), colour_graph(SWAPPED)))
        if not same_images:
            (data / "red" / "000.png").unlink()
        stored = baseline.read_bytes()
        result = check(bundle, data, baseline=baseline, write_baseline=baseline)
        assert {(FP32, "drop against baseline"), (INT8, "drop against baseline")} <= set(failed(result))
        assert any("images differ" in note for note in result.notes) != same_images
        assert baseline.read_bytes() == stored

    def test_latency_is_compared_only_on_the_same_device(self, sound, data, baseline, latency):
        latency[0] = 20
        assert (INT8, "latency against baseline") in failed(check(sound, data, baseline=baseline))
        edit_json(baseline, device=json.loads(baseline.read_text())["device"] | {"cpu": "Cortex-A72"})
        assert "another device" in assert_passes(sound, data, baseline=baseline).variants[1].checks[-1].message

    def test_a_variant_that_left_the_bundle_fails(self, tmp_path, data, baseline):
        result = check(write_bundle(tmp_path / "b", {FP32: colour_graph()}), data, baseline=baseline)
        assert INT8 in failed(result)["bundle", "baseline"]

    @pytest.mark.parametrize(("edit", "cause"), [({"format": 99}, "Upgrade"), ({"images": 7}, "each of the 7")])
    def test_a_newer_or_inconsistent_file_is_an_error(self, sound, data, baseline, edit, cause):
        edit_json(baseline, **edit)
        with pytest.raises(CckdError, match=cause):
            check(sound, data, baseline=baseline)


def test_class_and_file_names_stay_text_in_every_report(tmp_path):
    classes = ["<b>a&b|c", "[x](y) 森林", "@all\x1b`"]
    data = write_colours(tmp_path / "data", per_class=3, classes=classes)
    (data / classes[0] / "000.png").rename(data / classes[0] / "bad\udcff\n# name.png")
    reports = {kind: tmp_path / kind for kind in ("junit", "markdown", "json")}
    result = check(with_int8(tmp_path / "b", np.roll(np.eye(3), 1, 0), classes=classes), data, **reports)

    root = ElementTree.parse(reports["junit"]).getroot()
    assert int(root.get("failures")) == len(root.findall(".//failure")) == len(failed(result)) == 2
    assert "'<b>a&b|c'" in root.find(".//testcase[@name='class drop against FP32']/failure").get("message")
    markdown = reports["markdown"].read_text(encoding="utf-8")
    for escaped in (r"\<b\>a\&b\|c", r"\[x\](y) 森林", r"\@all\\x1b\`", r"bad\\udcff\\n\# name.png"):
        assert escaped in markdown
    assert len(json.loads(reports["json"].read_bytes())["variants"][1]["flips"]) == 9
