import json
import shutil
import subprocess
import sys
import tarfile

import pytest
import safetensors.torch
from distributed import LocalCluster
from msgspec.structs import replace

from cckd.pipeline.fitting import contest
from cckd.pipeline.fitting.record import read_search
from cckd.pipeline.fitting.summary import findings
from cckd.pipeline.report import read_report
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime import Classifier
from tests.pipeline.small import cckd, snapshot

TINY = ["--no-pretrained", "--teacher", "test_resnet", "--backend", "onnxruntime", "--teacher-image-size", "40"]
TINY += ["--student", "test_resnet,blocks=1-1-1,width=0.5", "--sizes", "32,40,48"]
TINY += ["--epochs", "8", "--teacher-epochs", "8", "--budget", "100"]
SIZE = ["--max-size-mb", "0.15"]


@pytest.fixture(scope="module")
def fitted(colours, tmp_path_factory):
    """A search that was interrupted after its first rung, and then resumed."""
    folder, train = tmp_path_factory.mktemp("fit"), contest.train_student

    def interrupt(*arguments):
        if arguments[-2] != 1:
            raise KeyboardInterrupt
        return train(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contest, "train_student", interrupt)
        cckd("fit", colours, "--out", folder, *TINY, *SIZE, status=130)
    assert [each.epochs for each in read_search(RunFolder(folder)).trials] == [1, 1, 1]
    assert "The best for at most 0.15 MB is" in cckd("fit", colours, "--out", folder, *TINY, *SIZE).stdout
    return RunFolder(folder)


def test_the_winner_is_an_ordinary_run_whose_default_is_the_file_that_was_judged(fitted):
    winner, report = read_search(fitted).best, read_report(fitted)
    assert (report.student.arch, report.image_size, report.student.epochs) == (winner.arch, winner.image_size, 8)
    assert report.default_variant.bytes == winner.bytes <= 150_000
    with Classifier(fitted.path) as classifier:
        assert classifier.variant.name == winner.variant == "onnxruntime/int8"
    assert '<section id="front">' in fitted.page.read_text()


def test_pausing_at_the_rungs_gives_the_student_that_one_training_does(fitted, colours, tmp_path):
    cckd("teacher", colours, "--out", tmp_path, "--config", fitted.config)
    cckd("distill", tmp_path)
    straight, paused = map(safetensors.torch.load_file, (tmp_path / "student.safetensors", fitted.student))
    assert straight["fc.weight"].equal(paused["fc.weight"])


def test_a_finished_search_is_only_shown_again(fitted, colours):
    before = snapshot(fitted.path)
    assert "winner" in cckd("fit", colours, "--out", fitted.path, *TINY, *SIZE).stdout
    assert snapshot(fitted.path) == before


def test_a_winner_that_falls_short_on_the_test_split_is_said_to(fitted):
    search, report = read_search(fitted), read_report(fitted)
    search.request = replace(search.request, budget=replace(search.request.budget, min_accuracy=50))
    poor = replace(report, variants=[replace(each, accuracy=49.0) for each in report.variants])
    assert findings(search, poor)[-1] == "On the test split it scores 49.00%, which FALLS SHORT of 50%."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Name a budget"),
        (["--min-accuracy", 0.95], "is a percentage"),
        (["--max-latency-ms", "nan"], "above 0 and finite"),
        ([*SIZE, "--minutes", 0], "--minutes must be"),
        ([*SIZE, "--image-size", 32], "one or the other"),
        ([*SIZE, "--sizes", "8"], "must be from 32"),
        ([*SIZE, "--probes", "times.json"], "needs the --profile"),
        ([*SIZE, "--profile", "jetson-nano"], "JetPack 4"),
        (["--max-size-mb", 3], "budget is 'at most 0.15 MB' there"),
        ([*SIZE, "--epochs", 3], "student.epochs is 8 there"),
    ],
)
def test_a_bad_search_changes_nothing(fitted, colours, options, cause):
    before = snapshot(fitted.path)
    assert cause in cckd("fit", colours, "--out", fitted.path, *TINY, *options, status=2).stderr
    assert snapshot(fitted.path) == before


def test_a_run_that_is_no_search_is_left_alone(fitted, colours, tmp_path):
    folder = shutil.copytree(fitted.path, tmp_path / "run", ignore=shutil.ignore_patterns("fit.json"))
    assert "no search" in cckd("fit", colours, "--out", folder, *TINY, *SIZE, status=2).stderr


def test_a_budget_that_nothing_meets_trains_nothing_and_shows_the_nearest(colours, tmp_path):
    result = cckd("fit", colours, "--out", tmp_path, *TINY, "--max-latency-ms", 1e-6, status=1)
    assert "The nearest is test_resnet,blocks=1-1-1,width=0.5 at 32 px" in result.stdout
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_board_times_the_candidates_through_a_kit_and_a_cluster_trains_them(fitted, colours, tmp_path):
    (profile := tmp_path / "board.toml").write_text('name = "board"\nvariants = ["onnxruntime/fp32"]\nthreads = 1\n')
    folder, times = RunFolder(tmp_path / "run"), tmp_path / "probe-times.json"
    command = ["fit", colours, "--out", folder.path, *TINY, "--teacher", fitted.path, "--profile", profile]
    assert "python3 run.py" in cckd(*command, "--max-latency-ms", 5000, status=2).stderr
    assert not folder.search.exists()
    with tarfile.open(folder.probe_kit) as archive:
        archive.extractall(tmp_path, filter="data")
    subprocess.run([sys.executable, "probe-kit/run.py"], cwd=tmp_path, check=True)

    content = json.loads(times.read_text())
    assert all(each["latency_ms"] > 0 for each in content["files"])
    content["device"]["board"] = "A slow board"
    for each in content["files"]:
        each["latency_ms"] = 125 * each["image_size"] - 500
    times.write_text(json.dumps(content))
    assert "another search" in cckd(*command, "--max-latency-ms", 9000, "--probes", times, status=2).stderr

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **local) as cluster:
        options = ["--probes", times, "--scheduler", cluster.scheduler_address, "--minutes", 0.001]
        result = cckd(*command, "--max-latency-ms", 5000, *options)
    assert "onnxruntime/fp32: 3500.00 ms on A slow board" in result.stdout or "4500.00 ms on A slow" in result.stdout
    assert sorted(each.epochs for each in read_search(folder).trials) == [0, 0, 1]
