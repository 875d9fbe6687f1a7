"""Files that cckd wrote in format 1. Every later version must open them, so never regenerate or edit them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

from cckd.distill.checkpoint import load_checkpoint
from cckd.distill.network import predict_logits
from cckd.runtime import Classifier, check
from cckd.runtime.preprocess import load_image
from tests.pipeline.small import cckd, snapshot

IMAGES = ["data/red/000.png", "data/green/000.png"]
LOGITS = [[-0.2426, 0.7822], [0.6531, -0.6005]]
BAND_LOGITS = [[-1.4781, 4.9737, -6.2359]]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "copy"))


def test_a_checkpoint_gives_the_logits_that_it_did():
    network, card, _ = load_checkpoint(Path("run/student.safetensors"))
    images = np.stack([load_image(path, card.preprocess) for path in IMAGES])
    np.testing.assert_allclose(predict_logits(network, [images]), LOGITS, atol=1e-3)


def test_a_bundle_gives_the_logits_and_labels_that_it_did():
    np.testing.assert_allclose(Classifier("run/bundle", precision="fp32").logits(IMAGES), LOGITS, atol=1e-3)
    assert [each.label for each in Classifier("run/bundle", precision="int8").predict(IMAGES)] == ["red", "green"]


def test_a_bundle_with_its_own_bands_gives_the_logits_that_it_did():
    values = np.full((8, 8, 5), (2000, 3000, 4000, 9000, 0), np.uint16)
    np.testing.assert_allclose(Classifier("bands", precision="fp32").logits([values]), BAND_LOGITS, atol=1e-3)


def test_a_baseline_is_still_compared_image_by_image():
    result = check("run", "run/split.csv", baseline="baseline.json", max_slowdown=1e9)
    assert result.passed
    assert {each.status for _, each in result.all_checks() if each.name == "drop against baseline"} == {"passed"}
    assert not any("differ from the baseline's" in note for note in result.notes)


def test_a_run_is_known_as_finished_and_can_be_reported_and_exported():
    assert "already finished" in cckd("run", "data", "--config", "run/config.toml", "--out", "run").stderr
    assert "onnxruntime/int8" in Path("run/report.html").read_text()
    cckd("export", "run", "--out", "new")
    np.testing.assert_allclose(Classifier("new", precision="fp32").logits(IMAGES), LOGITS, atol=1e-3)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run/config.toml", "export run"),
        ("run/config.toml", "run data --config run/config.toml --out new"),
        ("run/report.json", "report run"),
        ("run/student.safetensors", "export run/student.safetensors --data data --out new"),
        ("run/bundle/manifest.json", "predict run data"),
        ("run/bundle/manifest.json", "export run"),
        ("baseline.json", "check run --data data --baseline baseline.json"),
    ],
)
def test_a_newer_format_is_refused_whatever_else_it_holds_and_is_left_alone(file, command):
    later = json.dumps({"format": 2, "classes": 7})
    if file.endswith(".safetensors"):
        safetensors.torch.save_file({}, file, {"cckd": later})
    else:
        Path(file).write_text(later if file.endswith(".json") else "format = 2\nclasses = 7")
    before = snapshot(Path())
    assert f"{file} has format 2, and this cckd reads up to 1. Upgrade" in cckd(*command.split(), status=2).stderr
    assert before.items() <= snapshot(Path()).items()
