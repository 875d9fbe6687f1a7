import ast
import json
import os
import subprocess
import sys
import tarfile

import pytest

from cckd.export.kit import pack
from cckd.runtime import CckdError
from cckd.runtime.bundle import Bundle
from cckd.runtime.dataset import read_dataset
from tests.fixtures import colour_graph, write_bundle, write_colours

NAMES = ("onnxruntime/fp32", "onnxruntime/int8", "openvino/int8", "tensorrt/fp16", "tensorrt/int8")


def bundle_of(tmp_path, names=NAMES, **fields):
    return write_bundle(tmp_path / "bundle", dict.fromkeys(names, colour_graph()), **fields)


def unpacked(kit):
    with tarfile.open(kit.path) as archive:
        archive.extractall(kit.path.parent / "board")
    (folder,) = (kit.path.parent / "board").iterdir()
    assert f"cd {folder.name} " in kit.command
    return folder


def test_the_kit_holds_the_profiles_variants_and_defaults_to_the_best_within_budget(tmp_path):
    bundle = bundle_of(tmp_path, **{"tensorrt/int8": {"within_budget": False}})
    folder = unpacked(pack(bundle, "jetson-orin-nano", tmp_path / "orin.tar.gz"))
    cut = Bundle(folder / "bundle")
    assert {variant.name for variant in cut.manifest.variants} == set(NAMES) - {"openvino/int8"}
    assert (cut.manifest.default.backend, cut.manifest.default.precision) == ("tensorrt", "fp16")
    assert set(cut.folder.glob("*.onnx")) == {cut.verify(variant) for variant in cut.manifest.variants}
    assert sorted(path.name for path in (folder / "cckd").iterdir()) == ["profiles", "runtime"]
    for source in folder.rglob("*.py"):
        ast.parse(source.read_bytes(), source, feature_version=(3, 8))


def test_an_unpacked_kit_checks_and_predicts_with_its_own_code_profile_and_held_out_images(tmp_path):
    classes = ["=red", "forêt, verte", "blue"]
    write_colours(tmp_path / "data/train", per_class=3, classes=classes)
    write_colours(tmp_path / "data/test", per_class=2, classes=classes)
    (tmp_path / "drone.toml").write_text('name = "drone"\nvariants = ["onnxruntime/int8"]\n')
    bundle = bundle_of(tmp_path, classes=classes)
    folder = unpacked(pack(bundle, tmp_path / "drone.toml", tmp_path / "kit", data=tmp_path / "data"))
    assert str(tmp_path) not in (folder / "data/test.csv").read_text() + (folder / "kit.json").read_text()
    assert len(list((folder / "data/images").iterdir())) == 6
    with (folder / "cckd/runtime/__init__.py").open("a") as file:
        file.write("\nimport sys\nprint('from the kit', file=sys.stderr)\n")

    (tmp_path / "data/numpy.py").write_text("raise SystemExit('a file in the working folder was run')")

    def run(*arguments):
        command = [sys.executable, folder / "run.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path / "data", check=False)
        assert (done.returncode, "from the kit" in done.stderr) == (0, True), done.stderr
        return done.stdout

    report = run("check")
    assert "passed on 6 images, against onnxruntime/fp32" in report
    assert "drone: " in report
    sample = read_dataset(folder / "data/test.csv")[0]
    assert json.loads(run("predict", sample.path))["label"] == sample.label


def test_jetpack_4_gets_the_graph_and_a_script_that_calls_trtexec(tmp_path):
    bundle = bundle_of(tmp_path, **{"tensorrt/fp16": {"opset": 13, "ir_version": 7, "input_dtype": "float32"}})
    kit = pack(bundle, "jetson-xavier-nx", tmp_path / "kit.tgz", jetpack=4)
    folder = unpacked(kit)
    assert (kit.index.variants, kit.command.endswith("sh run.sh")) == (["tensorrt/fp16"], True)
    assert "trtexec --onnx=tensorrt.fp16.onnx --fp16" in (folder / "run.sh").read_text()
    assert sorted(os.listdir(folder)) == ["README.txt", "bundle", "kit.json", "run.sh"]


@pytest.mark.parametrize(
    ("fields", "profile", "jetpack", "message"),
    [
        ({"opset": 17}, "jetson-nano", None, "opset 17, and the most is 13.*--profile jetson-nano"),
        ({"input_dtype": "uint8"}, "jetson-xavier-nx", 4, "uint8 input.*--profile jetson-nano"),
        ({"ir_version": 10}, "jetson-orin-nx", None, "IR version 10.*--profile jetson-orin-nx"),
    ],
)
def test_a_graph_that_the_board_cannot_take_is_refused_with_the_fix(tmp_path, fields, profile, jetpack, message):
    with pytest.raises(CckdError, match=f"(?s){message}"):
        pack(bundle_of(tmp_path, **{"tensorrt/fp16": fields}), profile, tmp_path / "kit.tar.gz", jetpack=jetpack)
    assert os.listdir(tmp_path) == ["bundle"]


@pytest.mark.parametrize(("name", "message"), [("openvino/int8", "holds openvino"), ("tflite/int8", "over the accu")])
def test_a_bundle_with_nothing_sound_for_the_board_is_refused(tmp_path, name, message):
    with pytest.raises(CckdError, match=message):
        pack(bundle_of(tmp_path, [name], **{name: {"within_budget": False}}), "raspberry-pi-5", tmp_path / "kit")


def test_only_an_earlier_kit_is_replaced_and_only_by_a_whole_one(tmp_path):
    bundle, out = bundle_of(tmp_path), tmp_path / "kit.tar.gz"
    (tmp_path / "notes.txt").write_text("mine")
    with tarfile.open(tmp_path / "photos.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "notes.txt", "kit.json")
    for name in ("notes.txt", "photos.tar.gz", "bundle"):
        with pytest.raises(CckdError, match="not a cckd kit"):
            pack(bundle, "cpu", tmp_path / name)

    pack(bundle, "cpu", out)
    folder = unpacked(pack(bundle, "raspberry-pi-5", out))
    assert json.loads((folder / "kit.json").read_text())["profile"] == "raspberry-pi-5"
    earlier = out.read_bytes()
    (bundle / "onnxruntime.int8.onnx").write_bytes(b"half")
    with pytest.raises(CckdError, match="damaged"):
        pack(bundle, "cpu", out)
    assert out.read_bytes() == earlier
