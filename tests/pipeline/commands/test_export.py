import shutil
from pathlib import Path

from cckd.runtime.bundle import Bundle
from tests.pipeline.small import cckd


def test_another_board_gets_its_own_backends_and_not_only_the_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[2] / "stored/format-1", tmp_path / "copy"))
    assert {each.backend for each in Bundle("run").variants()} == {"onnxruntime"}
    cckd("export", "run", "--profile", "jetson-orin-nano", "--budget", 100, "--out", "orin")
    assert {each.backend for each in Bundle("orin").variants()} == {"onnxruntime", "tensorrt"}
