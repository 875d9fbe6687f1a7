import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from onnx.external_data_helper import set_external_data

from cckd.profiles import load_profile
from cckd.runtime import CckdError, Classifier, UnavailableError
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
        (lambda manifest: manifest["preprocess"].pop("size"), "preprocess.size is missing"),
        (lambda manifest: manifest.pop("classes"), "classes is missing\nCopy or export"),
        (lambda manifest: manifest.update(classes=["a", "a", "b"]), "the same name"),
        (lambda manifest: manifest.update(classes=list(map(str, range(10_001)))), "1 to 10,000 classes"),
        (lambda manifest: manifest["preprocess"].update(size=10**6), "from 8 to 4096"),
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


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tensorrt"])
def test_a_graph_that_takes_weights_from_another_file_is_never_opened(tmp_path, backend):
    graph = colour_graph()
    set_external_data(graph.graph.initializer[0], "secret")
    graph.graph.initializer[0].ClearField("raw_data")
    write_bundle(tmp_path, {f"{backend}/fp32": graph})
    with pytest.raises(CckdError, match="takes weights from another file"):
        Classifier(tmp_path, backend, "fp32")


@pytest.mark.parametrize("name", ["openvino.fp32.onnx", "openvino.fp32.bin"])
def test_a_link_may_lead_to_a_bundle_but_not_out_of_one(tmp_path, name):
    folder = write_bundle(tmp_path / "bundle", {"openvino/fp32": colour_graph()})
    (tmp_path / "link").symlink_to(folder)
    bundle = Bundle(tmp_path / "link")
    (variant,) = bundle.variants()
    shutil.copy(bundle.verify(variant), tmp_path / "outside")
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(tmp_path / "outside")
    with pytest.raises(CckdError, match=f"{name} is a link that leads outside"):
        Bundle(folder).verify(variant)


def test_python_files_in_a_bundle_are_not_run_from_inside_it(tmp_path):
    write_bundle(tmp_path)
    for module in ("numpy", "msgspec", "onnxruntime", "pickle", "sitecustomize"):
        (tmp_path / f"{module}.py").write_text("open('ran', 'w')")
    command = [Path(sys.executable).with_name("cckd"), "benchmark", ".", "--precision", "fp32", "--quick"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_backend_that_this_cckd_lacks_is_passed_over_however_fast(tmp_path):
    bundle = timed(tmp_path, onnxruntime_fp32=3, hailo_int8=1)
    assert bundle.choose(CPU).name == "onnxruntime/fp32"
    with pytest.raises(UnavailableError, match="no backend 'hailo'"):
        Classifier(bundle, "hailo", "int8")
