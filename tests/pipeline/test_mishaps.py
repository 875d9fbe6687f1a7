"""What goes wrong around a job: the disk, the folder, a second command, the data."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from cckd.export.folder import locked
from tests.fixtures import write_colours
from tests.pipeline.small import SMALL, cckd, snapshot

SHORT = [*SMALL, "--epochs", 2, "--teacher-epochs", 2, "--budget", 100]
MODEL = "bundle/onnxruntime/model.int8.onnx"


@pytest.fixture(scope="module", autouse=True)
def _no_page():
    """Drawing it takes longer than all the rest."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cckd.pipeline.page.write_page", lambda folder, _: folder.page.touch())
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("mishaps") / "data")


@pytest.fixture(scope="module")
def whole(data):
    cckd("run", data, "--out", data.parent / "run", *SHORT)
    return data.parent / "run"


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


@contextmanager
def disk_full_at(size):
    """Writes that take a file past this size fail in the kernel, part-way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def names(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_a_full_disk_is_named_and_the_repeat_equals_an_unbroken_run(data, whole, tmp_path):
    command = ["run", data, "--out", tmp_path / "run", *SHORT]
    for size, place in ((50_000, tmp_path), (500_000, tmp_path / "run/teacher.progress.safetensors")):
        with disk_full_at(size):
            assert f"{place}: File too large" in cckd(*command, status=2).stderr
        assert not list(tmp_path.rglob("*.partial"))
    cckd(*command)
    assert (tmp_path / "run" / MODEL).read_bytes() == (whole / MODEL).read_bytes()


def test_an_export_onto_a_full_disk_keeps_the_old_bundle_and_report(run):
    before = snapshot(run)
    with disk_full_at(500_000):
        assert "Free some space" in cckd("export", run, status=2).stderr
    assert snapshot(run) == before


def test_ctrl_c_during_an_export_keeps_the_old_bundle_and_report(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = snapshot(run)
    monkeypatch.setattr("cckd.export.writer.write_json", interrupt)
    assert cckd("export", run, status=130).stderr.endswith("Interrupted.\n")
    assert snapshot(run) == before


def test_a_second_command_is_kept_out_of_a_folder_in_use(data, run):
    before = snapshot(run)
    compare = ["compare", data, "--out", run, "--methods", "kd", *SHORT]
    with locked(run):
        for command in (["run", data, "--out", run, *SHORT], ["export", run], ["report", run], compare):
            assert "Another cckd command is working" in cckd(*command, status=2).stderr
    assert snapshot(run) == before


def test_what_a_kill_left_beside_a_finished_stage_is_cleared(data, whole, run):
    shutil.copy(run / "student.safetensors", run / "student.progress.safetensors")
    (run / "cache").mkdir()
    cckd("run", data, "--out", run, *SHORT)
    assert names(run) == names(whole)


def test_data_that_changed_is_refused_and_data_that_moved_is_found_again(data, run, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    cckd("run", copy, "--out", run, *SHORT)
    moved = copy.rename(tmp_path / "moved")
    assert "000.png does not exist" in cckd("export", run, status=2).stderr
    assert "already finished" in cckd("run", moved, "--out", run, *SHORT).stderr
    shutil.copy(moved / "red/000.png", moved / "red/001.png")
    for command in ("distill", "export", "report"):
        assert "have changed" in cckd(command, run, status=2).stderr


READ_ONLY = """
import sys
from click.testing import CliRunner
from cckd.pipeline.cli import main
for line in sys.argv[1:]:
    result = CliRunner().invoke(main, line.split())
    print(result.exit_code, *result.stderr.splitlines()[-1:])
"""


def test_a_read_only_run_can_be_used_and_is_named_when_it_must_be_written(data, run, tmp_path):
    shutil.copytree(data, tmp_path / "data")
    for path in (run, *run.rglob("*")):
        path.chmod(0o555)
    commands = {
        "predict run data/red": "0",
        "export run --out bundle": "0",
        "export run": "2 Error: Cannot write in run/bundle: Permission denied",
        f"run data --out run/new {' '.join(map(str, SHORT))}": "2 Error: Cannot write in ",
        "check run --data data --json run/a.json": "2 Error: Cannot write run/a.json",
    }
    # Permissions bind root only once it gives up overriding them.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_user, sys.executable, "-c", READ_ONLY, *commands]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line[: len(start)] for line, start in zip(done.stdout.splitlines(), commands.values(), strict=True)] == [
        *commands.values()
    ]
