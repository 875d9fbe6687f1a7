import json
import sys

import pytest
import torch

from cckd.distill.checkpoint import load_checkpoint
from cckd.distill.network import Network
from cckd.pipeline import write_report
from cckd.pipeline.report import format_report, read_report
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime.classifier import Classifier
from tests.fixtures import write_colours
from tests.pipeline.page.reading import CLASSES, MISLABELLED, section, text, write_board
from tests.pipeline.small import SMALL, cckd

QUICK = [*SMALL, "--epochs", 1, "--teacher-epochs", 1, "--budget", 100]


def edit_report(run, change):
    report = json.loads((run / "report.json").read_text())
    change(report)
    (run / "report.json").write_text(json.dumps(report))


def test_the_verdict_gives_the_defaults_figures_beside_the_teachers(run):
    def change(report):
        report["default"]["precision"] = "int8"
        report["teacher"] |= {"accuracy": 95.5, "bytes": 8 * 10**7, "latency_ms": {"p50": 2, "p90": 3, "p99": 4}}
        report["variants"][1] |= {"accuracy": 90, "bytes": 10**7, "latency_ms": {"p50": 5, "p90": 6, "p99": 7}}

    edit_report(run, change)
    assert cckd("report", run).stdout.strip() == str(run / "report.html")
    verdict = text(run, "verdict")
    assert verdict.startswith("Ship bundle/onnxruntime/model.int8.onnx")
    assert "90.00% -5.50 points Teacher 95.50%" in verdict
    assert "10.0 MB 8.0× smaller Teacher 80.0 MB" in verdict  # noqa: RUF001
    assert "5.00 ms 2.5× slower Teacher 2.00 ms" in verdict  # noqa: RUF001


def test_a_student_far_behind_its_teacher_is_not_to_be_shipped(run):
    edit_report(run, lambda report: [each.update(accuracy=30.0) for each in report["variants"]])
    write_report(run)
    assert text(run, "verdict").startswith("Do not ship yet")
    folder = RunFolder(run)
    assert format_report(read_report(folder), folder).endswith("it is over 10 points behind the teacher.")


def test_a_wrong_label_is_the_most_confident_mistake(finished):
    assert f"{MISLABELLED} Label {CLASSES[0]} Student {CLASSES[1]}" in text(finished, "mistakes")
    assert f"{CLASSES[0]} taken for {CLASSES[1]} : 1 of 11" in text(finished, "confusion")
    # 30 of 31 agree, and chance gives (11 * 10 + 10 * 11 + 10 * 10) / 31 ** 2.
    assert "Cohen's kappa 0.9516 0.9516" in text(finished, "classes")


def test_the_flips_are_those_of_the_int8_file(run, monkeypatch):
    logits = Classifier.logits

    def flip_the_last(self, images):
        assert self.variant.precision == "int8"
        found = logits(self, images)
        found[-1] = [9, 0, 0]
        return found

    monkeypatch.setattr(Classifier, "logits", flip_the_last)
    (run / "int8.answers").unlink()
    write_report(run)
    assert "for 1 of 31 test images: 1 from right to wrong, 0 from wrong to right" in text(run, "flips")
    assert f"INT8 {CLASSES[0]} 100.0%" in text(run, "flips")


def test_the_page_reuses_the_runs_answers_until_the_checkpoint_changes(run, monkeypatch):
    before = (run / "report.html").read_bytes()
    sizes, outputs = [], Network.outputs
    monkeypatch.setattr(Network, "outputs", lambda self, image: sizes.append(len(image)) or outputs(self, image))
    assert write_report(run).read_bytes() == before
    assert 31 not in sizes

    student = load_checkpoint(run / "student.safetensors")
    with torch.no_grad():
        student.network.body.fc.bias[2] += 1000
    student.save(run / "student.safetensors")
    write_report(run)
    assert "got 21 test image(s) wrong" in text(run, "mistakes")


def test_a_default_that_was_named_is_not_said_to_be_the_fastest(run):
    assert "the fastest variant within" in text(run, "verdict")
    manifest = run / "bundle/manifest.json"
    manifest.write_text(manifest.read_text("utf-8").replace('"preferred": false', '"preferred": true'), "utf-8")
    write_report(run)
    assert "the fastest variant within" not in text(run, "verdict")


@pytest.mark.parametrize(("status", "warning"), [("failed", "Do not ship"), ("unavailable", "could not run")])
def test_a_default_with_no_figures_is_flagged_and_its_reason_leaks_no_path(run, data, status, warning):
    blank = {"status": status, "not_run": f"{run}/python", "accuracy": None, "agreement": None, "latency_ms": None}
    edit_report(run, lambda report: [each.update(blank) for each in report["variants"]])
    page = write_report(run, write_board(run, run.parent / "board.json")).read_text("utf-8")
    assert warning in text(run, "verdict")
    assert "No INT8 file" in text(run, "flips")
    assert str(run.parent) not in page
    assert str(data.parent) not in page


def test_boards_show_latency_power_and_temperature(run, tmp_path):
    cckd("benchmark", run, "--quick", "--seconds", 0.05, "--json", tmp_path / "here.json")
    cckd("report", run, "--device", write_board(run, tmp_path / "pi.json"), "--device", tmp_path / "here.json")
    assert "Raspberry Pi <5>" in text(run, "board")
    assert "20.25 40.00 6.50 85.5 n/a 1.24× hot" in text(run, "board")  # noqa: RUF001
    assert "Temperature, °C, over time" in section(run, "board")
    assert (run / "report.html").read_text("utf-8").count('<section class="board">') == 2
    manifest = json.loads((run / "bundle/manifest.json").read_text())
    assert json.loads((tmp_path / "here.json").read_text())["source_sha256"] == manifest["source_sha256"]


def test_bad_input_names_its_cause_and_keeps_the_page(run, tmp_path):
    before = (run / "report.html").read_bytes()
    for path, cause in {
        write_board(run, tmp_path / "arch.json", arch="resnet18"): "arch.json measured resnet18 at 32 px",
        write_board(run, tmp_path / "weights.json", source_sha256="0" * 64): "weights.json measured other weights",
        run / "report.json": "cckd benchmark --json",
        tmp_path / "gone.json": "gone.json: No such file",
    }.items():
        assert cause in cckd("report", run, "--device", path, status=2).stderr
    assert "is not a run" in cckd("report", tmp_path, status=2).stderr
    split = (run / "split.csv").read_text("utf-8")
    (run / "split.csv").write_text(split.replace(",val\n", ",test\n", 1), "utf-8")
    assert "have changed" in cckd("report", run, status=2).stderr
    (run / "report.json").unlink()
    assert "no results yet. Run: cckd export" in cckd("report", run, status=2).stderr
    assert (run / "report.html").read_bytes() == before


def test_without_the_extra_a_job_finishes_and_says_how_to_get_the_page(run, data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "jinja2", None)
        result = cckd("export", run)
        assert 'pip install ".[report]"' in result.stderr
        assert "report.html" not in result.stdout
        assert not (run / "report.html").exists()
        assert 'pip install ".[report]"' in cckd("report", run, status=2).stderr
    assert str(run / "report.html") in cckd("run", data, "--out", run, *SMALL).stdout


def test_two_classes_and_no_teacher(tmp_path):
    data = write_colours(tmp_path / "data", 5, ["a", "b"])
    cckd("run", data, "--out", tmp_path / "run", *QUICK, "--method", "none")
    assert "Changes are against the student" in text(tmp_path / "run", "verdict")
    assert "Teacher" not in (tmp_path / "run/report.html").read_text("utf-8")


def test_a_comparison_shows_each_method_beside_a_teacher_with_no_stages(data, tmp_path):
    vit = ["--teacher", "test_vit", "--teacher-image-size", 160]
    cckd("compare", data, "--out", tmp_path, "--methods", "none,kd", "--seeds", 1, *QUICK, *vit)
    for name in ("confusion", "curves", "tsne"):
        assert section(tmp_path, name).count("<figure>") == 3
    assert "Teacher (test_vit) has no stages" in text(tmp_path, "gradcam")
    assert all(f"Grad-CAM: {method}, stage 4" in section(tmp_path, "gradcam") for method in ("none", "kd"))

    comparison = json.loads((tmp_path / "compare.json").read_text())
    comparison["results"][0] |= {"val_accuracy": 10, "accuracy": 99}
    comparison["results"][1] |= {"val_accuracy": 20, "accuracy": 50}
    (tmp_path / "compare.json").write_text(json.dumps(comparison))
    cckd("report", tmp_path)
    assert text(tmp_path, "comparison").startswith("Best on validation: kd")
