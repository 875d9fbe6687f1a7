"""16-bit and multi-band images, through every command."""

import json
import tarfile

import numpy as np
import pytest

from cckd.distill.checkpoint import Card, read_card
from cckd.runtime import Classifier
from cckd.runtime.bundle import Bundle
from cckd.runtime.dataset import read_dataset, write_dataset
from tests.pipeline.small import SMALL, cckd, snapshot
from tests.rasters import band_values, write_band_classes, write_raster

BANDS = ["--bands", "5,2-4"]
BRIEF = ["--epochs", "1", "--teacher-epochs", "1"]


def bands_of(checkpoint):
    return read_card(checkpoint, Card).preprocess.bands


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_band_classes(tmp_path_factory.mktemp("bands") / "data", 50)


@pytest.fixture(scope="module")
def run(data):
    cckd("run", data, "--out", data.parent / "run", *SMALL, *BANDS)
    return data.parent / "run"


def test_a_run_learns_from_the_bands_named_and_saves_their_scaling(run):
    bands = Bundle(run).manifest.preprocess.bands
    assert (bands.numbers, bands.count, bands.dtype) == ((5, 2, 3, 4), 5, "uint16")
    assert bands.high == pytest.approx((9940, 4980, 9940, 9940), abs=30)
    assert bands == bands_of(run / "teacher.safetensors") == bands_of(run / "student.safetensors")
    assert all(each["accuracy"] > 90 for each in json.loads((run / "report.json").read_text())["variants"])


def test_the_boards_commands_take_the_result(run, data, colours, tmp_path):
    result = cckd("predict", run, data / "c/001.tif", colours / "red/000.png", status=2)
    assert json.loads(result.stdout)["label"] == "c"
    assert "000.png: it has 3 bands of 8-bit values" in result.stderr
    with Classifier(run) as classifier:
        assert np.array_equal(classifier.logits([band_values(4, 1)]), classifier.logits([data / "c/001.tif"]))
    cckd("check", run, "--data", run / "split.csv")
    cckd("benchmark", run, "--quick", "--precision", "int8")
    cckd("pack", run, "--profile", "raspberry-pi-5", "--out", tmp_path / "kit.tar.gz")
    with tarfile.open(tmp_path / "kit.tar.gz") as kit:
        assert b"tifffile" in kit.extractfile("kit/requirements.txt").read()


def test_a_run_is_repeated_only_with_its_own_bands(run, data):
    before = snapshot(run)
    cckd("run", data, "--out", run, *SMALL, *BANDS)
    assert "bands is [5, 2, 3, 4] there" in cckd("run", data, "--out", run, *SMALL, "--bands", "1", status=2).stderr
    assert snapshot(run) == before


def test_a_checkpoint_is_exported_with_its_own_scaling(run, tmp_path):
    other = write_band_classes(tmp_path / "other")
    cckd("export", run / "student.safetensors", "--data", other, "--out", tmp_path / "out", "--backend", "onnxruntime")
    assert Bundle(tmp_path / "out").manifest.preprocess == Bundle(run).manifest.preprocess


def test_a_lent_teacher_brings_its_bands_and_scaling(run, tmp_path):
    write_dataset(fewer := tmp_path / "fewer.csv", read_dataset(run / "split.csv")[::2])
    (tmp_path / "more").mkdir()
    write_raster(tmp_path / "more/a.tif", band_values(2, 999))
    lent = [fewer, "--out", tmp_path / "run", *SMALL, *BRIEF, "--teacher", run, "--unlabelled", tmp_path / "more"]
    assert "takes the bands 5,2,3,4" in cckd("teacher", *lent, "--bands", "1,2,3", status=2).stderr
    cckd("teacher", *lent)
    cckd("distill", tmp_path / "run")
    assert bands_of(tmp_path / "run/student.safetensors") == bands_of(run / "teacher.safetensors")


def test_16_bit_grey_images_need_no_option(tmp_path):
    for level, name in enumerate("ab"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for seed in range(6):
            write_raster(tmp_path / f"data/{name}/{seed}.tif", band_values(0, seed, 1) // (1 + level))
    cckd("compare", tmp_path / "data", "--out", tmp_path / "out", "--methods", "cckd", "--seeds", 1, *SMALL, *BRIEF)
    bands = bands_of(tmp_path / "out/students/cckd-0.safetensors")
    assert bands.numbers == (1,)
    assert bands.high[0] > 9900


@pytest.mark.parametrize("text", ["0,1,2", "red", "4-2", "1,,2", "1-999"])
def test_band_numbers_that_make_no_sense_are_refused(data, tmp_path, text):
    assert "bands" in cckd("run", data, "--out", tmp_path / "run", *SMALL, "--bands", text, status=2).stderr
    assert not (tmp_path / "run").exists()


def test_a_run_on_four_bands_has_its_page(run):
    assert "Grad-CAM: Student, stage 4" in (run / "report.html").read_text("utf-8")
