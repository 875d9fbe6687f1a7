import json

import pytest

from cckd.profiles import load_profile
from cckd.runtime import CckdError, Classifier
from cckd.runtime.backends import backend_class
from cckd.runtime.bundle import Bundle
from cckd.runtime.manifest import Latency
from tests.fixtures import colour_graph, write_bundle

CPU = load_profile("cpu")


def timed(tmp_path, over_budget=(), **times):
    names = {name.replace("_", "/"): time for name, time in times.items()}
    fields = {
        name: {"latency_ms": time and Latency(time, time, time), "within_budget": name not in over_budget}
        for name, time in names.items()
    }
    return Bundle(write_bundle(tmp_path, dict.fromkeys(names, colour_graph()), **fields))


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_default_is_the_fastest_within_budget(tmp_path):
    bundle = timed(tmp_path, ["tflite/int8"], onnxruntime_fp32=2, onnxruntime_int8=3, tflite_int8=1)
    assert bundle.choose(CPU).name == "onnxruntime/fp32"
    assert bundle.choose(CPU, "tflite", "int8").name == "tflite/int8"
    with pytest.raises(CckdError, match="over the accuracy budget"):
        bundle.choose(CPU, "tflite")


def test_a_runtime_that_is_not_installed_is_passed_over(tmp_path, monkeypatch):
    bundle = timed(tmp_path, onnxruntime_int8=3, openvino_int8=1)
    assert bundle.choose(CPU).backend == "openvino"
    monkeypatch.setattr(backend_class("openvino"), "libraries", ("absent_library",))
    assert bundle.choose(CPU).backend == "onnxruntime"


def test_on_a_jetson_the_profile_ranks_tensorrt_first(tmp_path, monkeypatch):
    bundle = timed(tmp_path, onnxruntime_int8=1, tensorrt_fp16=None, tensorrt_int8=None)
    monkeypatch.setattr(backend_class("tensorrt"), "libraries", ("numpy",))
    assert bundle.choose(load_profile("jetson-orin-nano")).name == "tensorrt/int8"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest["preprocess"].pop("size"), "missing required field `size`"),
        (lambda manifest: manifest.pop("classes"), "missing required field `classes`"),
        (lambda manifest: manifest.update(format=2), "format 2.*Upgrade"),
        (lambda manifest: manifest["variants"][0].update(file="../a.onnx"), "outside the bundle"),
        (lambda manifest: manifest["variants"][0].update(sha256={}), "damaged"),
    ],
)
def test_a_bad_manifest_is_an_error(tmp_path, change, cause):
    edit(write_bundle(tmp_path), change)
    with pytest.raises(CckdError, match=cause):
        Classifier(tmp_path, "onnxruntime", "fp32")


def test_a_changed_or_missing_file_is_named(tmp_path):
    write_bundle(tmp_path)
    (tmp_path / "onnxruntime.fp32.onnx").write_bytes(colour_graph([[0, 1, 0]] * 3).SerializeToString())
    (tmp_path / "onnxruntime.int8.onnx").unlink()
    with pytest.raises(CckdError, match=r"fp32\.onnx is damaged"):
        Classifier(tmp_path, precision="fp32")
    with pytest.raises(CckdError, match=r"int8\.onnx is missing"):
        Classifier(tmp_path, precision="int8")


def test_unknown_and_absent_variants_list_the_choices(tmp_path):
    bundle = Bundle(write_bundle(tmp_path))
    with pytest.raises(CckdError, match="Unknown backend 'trt'; choose from onnxruntime"):
        bundle.variants("trt")
    with pytest.raises(CckdError, match=r"no tflite variant\. It holds onnxruntime/fp32"):
        bundle.variants("tflite")
