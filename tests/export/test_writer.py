import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from cckd.export import writer
from cckd.export.folder import staged
from cckd.export.formats import exporter_class
from cckd.export.formats.onnxruntime import OnnxExporter
from cckd.export.plan import plan_export
from cckd.export.settings import Export
from cckd.export.writer import write_bundle
from cckd.profiles import load_profile
from cckd.runtime import CckdError, UnavailableError
from cckd.runtime.backends import open_backend
from cckd.runtime.bundle import Bundle
from tests import fixtures

ONNX_ONLY = Export(backends=("onnxruntime",))


def test_the_manifest_describes_every_file(bundle, source):
    manifest = bundle.manifest
    assert len(manifest.variants) == 10
    assert manifest.scene_size == 48
    assert (manifest.classes, manifest.preprocess) == (["blue", "green", "red"], source.preprocess)
    files = {path.relative_to(bundle.folder).as_posix() for path in bundle.folder.rglob("*") if path.is_file()}
    assert files == {"manifest.json", *(name for each in manifest.variants for name in each.sha256)}
    assert [path.name for path in bundle.folder.parent.iterdir()] == ["bundle"]
    fastest = min((each for each in manifest.variants if each.latency_ms), key=lambda each: each.latency_ms.p50)
    assert (manifest.default.backend, manifest.default.precision) == (fastest.backend, fastest.precision)
    assert manifest.reference.images == sum(each.images for each in manifest.reference.per_class.values()) == 9


def test_tensorrts_accuracy_is_labelled_as_onnx_runtimes(bundle):
    (variant,) = bundle.variants("tensorrt", "int8")
    assert (variant.validation.measured_in, variant.latency_ms) == ("onnxruntime", None)


def test_export_never_reads_a_test_image(source, scenes, tmp_path, monkeypatch):
    read, seen = scenes.read, set()
    monkeypatch.setattr(scenes, "read", lambda indices, size: seen.update(indices) or read(indices, size))
    write_bundle(source, scenes, ONNX_ONLY, tmp_path / "out")
    assert seen == {*scenes.train, *scenes.val}


def test_the_nano_gets_opset_13_and_a_float_input(source, scenes, tmp_path):
    manifest = write_bundle(source, scenes, Export(profile="jetson-nano", backends=("tensorrt",)), tmp_path / "out")
    assert [each.name for each in manifest.variants] == ["tensorrt/fp32", "tensorrt/fp16"]
    assert manifest.default.precision == "fp16"
    for variant in manifest.variants:
        model = onnx.load(tmp_path / "out" / variant.file)
        assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 13)]
        assert model.ir_version <= 8
        assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def test_an_int8_file_keeps_to_the_profiles_opset(source, scenes, tmp_path):
    (tmp_path / "old.toml").write_text('name = "old"\nvariants = ["onnxruntime/int8"]\nopset = 13\n')
    (variant,) = write_bundle(source, scenes, Export(profile=str(tmp_path / "old.toml")), tmp_path / "out").variants
    model = onnx.load(tmp_path / "out" / variant.file)
    assert ([entry.version for entry in model.opset_import], model.ir_version) == ([13], 7)


def test_a_graph_too_new_for_the_profile_is_refused_with_both_versions(plain, tmp_path):
    onnx.save(fixtures.colour_graph(), tmp_path / "new.onnx")
    with pytest.raises(CckdError, match="opset 17 and IR version 8, but the target takes at most opset 13"):
        OnnxExporter(plain, load_profile("jetson-nano")).describe(tmp_path / "new.onnx", "fp32")


def test_a_file_that_differs_from_pytorch_stops_the_export_and_the_old_bundle_stays(
    source, scenes, tmp_path, monkeypatch
):
    out = fixtures.write_bundle(tmp_path / "out")
    monkeypatch.setattr(
        OnnxExporter, "write_float", lambda _, path, __: onnx.save(fixtures.colour_graph(size=32), path)
    )
    with pytest.raises(CckdError, match=r"model\.fp32\.onnx is off the source's logits"):
        write_bundle(source, scenes, ONNX_ONLY, out)
    assert Bundle(out).manifest.arch == "colours"
    assert list(tmp_path.iterdir()) == [out]


def test_exporting_again_replaces_every_file(bundle, train, scenes, tmp_path):
    out = shutil.copytree(bundle.folder, tmp_path / "out")
    manifest = write_bundle(train("test_efficientnet"), scenes, ONNX_ONLY, out)
    assert sorted(path.name for path in out.iterdir()) == ["manifest.json", "onnxruntime"]
    assert all(new.sha256 != old.sha256 for new, old in zip(manifest.variants, bundle.manifest.variants, strict=False))


def test_a_folder_with_the_users_files_is_refused(source, scenes, tmp_path):
    (fixtures.write_bundle(tmp_path) / "notes.txt").touch()
    with pytest.raises(CckdError, match=r"holds notes\.txt"):
        write_bundle(source, scenes, ONNX_ONLY, tmp_path)


def test_two_exports_cannot_share_a_folder(tmp_path):
    with staged(tmp_path / "out") as (folder, _):
        with pytest.raises(CckdError, match="Another cckd command"), staged(tmp_path / "out"):
            pass
        assert folder.exists()


def test_a_missing_converter_is_left_out_unless_it_was_named(monkeypatch):
    monkeypatch.setattr(exporter_class("tflite"), "libraries", ("absent_library",))
    assert list(plan_export(Export()).precisions) == ["onnxruntime", "openvino", "tensorrt"]
    with pytest.raises(UnavailableError, match=r'pip install "\.\[tflite\]"'):
        plan_export(Export(backends=("tflite",)))


def test_a_simulated_graph_does_not_overflow_on_full_range_weights(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        full (float[1, 3, 8, 8] image) => (float[1, 1] logits)
        <float step = {2}, float one = {1}, float wide = {65536}, int8 zero = {0}> {
            q = QuantizeLinear(image, step, zero)
            x = DequantizeLinear(q, step, zero)
            w = DequantizeLinear(weights, one, zero)
            y = Conv(x, w)
            yq = QuantizeLinear(y, wide, zero)
            out = DequantizeLinear(yq, wide, zero)
            logits = Flatten(out)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, 3, 8, 8), 127, np.int8), "weights"))
    onnx.save(model, tmp_path / "m.onnx")
    with open_backend("onnxruntime", tmp_path / "m.onnx", "int8", load_profile("cpu"), simulate=True) as backend:
        assert backend.run(np.full((1, 8, 8, 3), 254, np.uint8)).item() == pytest.approx(192 * 254 * 127, rel=0.01)


def test_a_bundle_holds_no_image_and_no_local_path(bundle, scenes):
    places = (Path(writer.__file__).resolve().parents[1], sys.prefix, tempfile.gettempdir() + os.sep, "site-packages")
    image = scenes.read(scenes.train[:1], 32)[0]
    secrets = [*map(os.fsencode, places), image.tobytes()[:48], image[..., 0].tobytes()[:48]]
    files = {path for path in bundle.folder.rglob("*") if path.is_file()}
    assert files == set(bundle.files())
    assert [(path.name, each) for path in files for each in secrets if each in path.read_bytes()] == []
