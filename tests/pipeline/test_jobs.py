import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from cckd.distill.checkpoint import load_checkpoint
from cckd.distill.trainer import Trainer
from cckd.pipeline.synthetic import generate_scenes
from cckd.runtime.dataset import read_dataset
from tests.fixtures import colour_pixels, write_colours
from tests.pipeline.small import SMALL, cckd, snapshot

CLASSES = ["dense forest", "rivière", "农田"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_colours(tmp_path_factory.mktemp("jobs") / "data", 50, CLASSES, 40)
    shutil.copy(folder / "农田/000.png", folder / "农田/copy.png")
    return folder


@pytest.fixture(scope="module")
def run(data):
    cckd("run", data, "--out", data.parent / "run", *SMALL)
    return data.parent / "run"


def test_a_run_writes_its_report_and_leaves_no_scratch_files(run):
    names = {path.name for path in run.iterdir()} - {".lock"}
    assert names == {
        *("config.toml", "split.csv", "teacher.safetensors", "student.safetensors", "bundle"),
        *("report.json", "report.html", "teacher.answers", "student.answers", "int8.answers"),
    }
    report = json.loads((run / "report.json").read_text())
    assert (report["data"]["classes"], report["data"]["twins"]) == (CLASSES, 1)
    assert sum(report["data"][part] for part in ("train", "val", "test")) == 151
    assert (report["student"]["pretrained"], report["student"]["images_seen"]) == (False, 16 * 96)
    assert min(report["teacher"]["accuracy"], report["student"]["accuracy"]) > 90
    fp32, int8 = report["variants"]
    assert (fp32["agreement"], fp32["accuracy"]) == (100, pytest.approx(report["student"]["accuracy"], abs=0.01))
    assert int8["bytes"] == (run / "bundle" / int8["file"]).stat().st_size
    assert report["seconds"]["total"] > report["seconds"]["distill"] > 0


def test_the_boards_commands_take_the_result(run, data):
    assert json.loads(cckd("predict", run, data / "农田/001.png").stdout)["label"] == "农田"
    cckd("check", run / "bundle", "--data", run / "split.csv")


def test_repeating_a_finished_run_changes_nothing_and_shows_its_table(run, data):
    before = snapshot(run)
    table = cckd("run", data, "--out", run, *SMALL).stdout
    assert all(name in table for name in ("teacher", "student", "onnxruntime/int8", "default"))
    assert snapshot(run) == before


def test_a_different_run_is_never_overwritten(run, data, tmp_path):
    before = snapshot(run)
    assert (
        "student.epochs is 16 there, not 2" in cckd("run", data, "--out", run, *SMALL, "--epochs", 2, status=2).stderr
    )
    changed = shutil.copytree(data, tmp_path / "data")
    Image.fromarray(colour_pixels(0, 999, 40)).save(changed / "rivière/003.png")
    assert "have changed" in cckd("run", changed, "--out", run, *SMALL, status=2).stderr
    assert "is not a run" in cckd("run", data, "--out", changed, *SMALL, status=2).stderr
    assert snapshot(run) == before


def test_stage_by_stage_with_an_interruption_and_a_move_gives_the_same_student(run, data, tmp_path, monkeypatch):
    cckd("teacher", data, "--out", tmp_path / "first", *SMALL, "--method", "kd")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert "has no student yet" in cckd("export", moved, status=2).stderr
    train_epoch = Trainer._train_epoch

    def interrupted(self, bar):
        if len(self.history) == 3:
            raise KeyboardInterrupt
        return train_epoch(self, bar)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_train_epoch", interrupted)
        cckd("distill", moved, "--method", "hint+kd", status=130)
    assert "resuming after epoch 3" in cckd("distill", moved).stderr
    cckd("export", moved)
    model = "bundle/onnxruntime/model.int8.onnx"
    assert (moved / model).read_bytes() == (run / model).read_bytes()


def test_a_teacher_is_reused_unless_it_has_seen_the_test_images(run, data, tmp_path):
    lent = [*SMALL, "--teacher", run / "teacher.safetensors", "--epochs", 1]
    assert "of this run's" in cckd("run", data, "--out", tmp_path / "leak", *lent, "--seed", 1, status=2).stderr
    assert not (tmp_path / "leak").exists()
    assert "Teacher: epoch" not in cckd("run", run / "split.csv", "--out", tmp_path / "ok", *lent, "--seed", 1).stderr


def test_unlabelled_images_are_learned_but_never_a_held_out_one(run, data, tmp_path):
    extra = shutil.copytree(data, tmp_path / "extra")
    for seed in range(120):
        Image.fromarray(colour_pixels(seed % 3, 1000 + seed, 40)).save(extra / f"{seed}.png")
    lent = [*SMALL, "--teacher", run / "teacher.safetensors", "--unlabelled", extra]
    command = ["run", run / "split.csv", "--out", tmp_path / "run", *lent]
    assert "label 120 more images. 151 are left out" in cckd(*command).stderr
    plain, taught = (load_checkpoint(each / "student.safetensors") for each in (run, tmp_path / "run"))
    assert len(taught.seen) == len(plain.seen) + 120
    assert taught.card.history[-1].train_accuracy > 90
    assert taught.card.history[0].images == 224

    (extra / "0.png").unlink()
    assert "have changed" in cckd(*command, status=2).stderr
    shutil.rmtree(extra)
    assert "not a folder with images" in cckd(*command, status=2).stderr
    cckd("export", tmp_path / "run")


def test_a_student_alone_needs_no_teacher_and_no_main_guard(data, tmp_path):
    (tmp_path / "export.py").write_text(
        "import sys\nfrom cckd.pipeline import run\n"
        "report = run(sys.argv[1], 'run', method='none', student='test_resnet', no_pretrained=True, image_size=32,"
        " epochs=1, backends=['onnxruntime'], budget=100)\nprint(report.teacher.arch, report.variants[0].status)"
    )
    result = subprocess.run([sys.executable, "export.py", data], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "None ok\n", result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--student", "resnet_18"], "Did you mean"),
        (["--method", "cckd+kdd"], "Unknown method 'kdd'"),
        (["--recipe", "fast"], "Unknown recipe"),
        (["--profile", "jetson"], "Unknown profile"),
        (["--backend", "trt"], "Unknown backend"),
        (["--train-ratio", "60"], "not in the range"),
        (["--teacher", "gone/teacher.safetensors"], "does not exist"),
        (["--student", "test_vit"], "share no stage"),
        (["--student", "inception_v3"], "cannot take 32 px"),
    ],
)
def test_bad_options_fail_before_anything_is_written(data, tmp_path, options, cause):
    assert cause in cckd("run", data, "--out", tmp_path / "run", *SMALL, *options, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_damaged_image_fails_before_anything_is_written(data, tmp_path):
    (shutil.copytree(data, tmp_path / "data") / "rivière/empty.png").touch()
    assert "empty.png" in cckd("run", tmp_path / "data", "--out", tmp_path / "run", *SMALL, status=2).stderr
    assert not (tmp_path / "run").exists()


def test_generated_scenes_are_a_repeatable_data_set(tmp_path):
    for name in "ab":
        generate_scenes(tmp_path / name, per_class=2)
    assert len({sample.label for sample in read_dataset(tmp_path / "a")}) == 6
    first, second = (sorted(snapshot(tmp_path / name).values()) for name in "ab")
    assert first == second
    assert len(set(first)) == 12


def test_help_loads_no_heavy_library():
    script = "import sys; from cckd.pipeline.cli import main; main(['-h'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "predict" in loaded
    assert not {"torch", "numpy", "onnxruntime"} & set(loaded)
