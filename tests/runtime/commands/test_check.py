import numpy as np
import pytest
from click.testing import CliRunner

from cckd.runtime.cli import main
from tests.fixtures import colour_graph, write_bundle, write_colours


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_colours(tmp_path / "data", per_class=4)
    graphs = {"onnxruntime/fp32": colour_graph(), "onnxruntime/int8": colour_graph(np.diag([1, 1, 0]))}
    write_bundle(tmp_path / "bundle", graphs)
    return lambda *flags: CliRunner().invoke(main, ["check", "bundle", "--data", "data", *flags])


def test_a_failed_check_exits_1_with_both_scores_and_its_report(check, tmp_path):
    result = check("--junit", "reports/gate.xml")
    assert result.exit_code == 1
    assert "66.67%, FP32 100.00%" in result.stdout
    assert "<failure" in (tmp_path / "reports/gate.xml").read_text()


def test_a_bounds_file_decides_unless_a_flag_does(check, tmp_path):
    (tmp_path / "bounds.toml").write_text("max_drop = 34\nmax_class_drop = 100\n")
    assert check("--bounds", "bounds.toml").exit_code == 0
    assert check("--bounds", "bounds.toml", "--max-drop", "33").exit_code == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-drop", "nan"], "finite"),
        (["--max-slowdown", "5"], "--baseline"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--require", "trt"], "Unknown backend"),
        (["--backend", "tflite"], "no tflite variant"),
        (["--data", "bundle"], "no labelled images"),
    ],
)
def test_bad_flags_and_no_images_exit_2(check, flags, cause):
    result = check(*flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--data", "mine", "--json", "mine"],
        ["--baseline", "mine", "--junit", "./mine"],
        ["--bounds", "mine", "--write-baseline", "mine"],
        ["--junit", "mine", "--markdown", "mine"],
        ["--json", "bundle/manifest.json"],
    ],
)
def test_a_report_never_replaces_another_file_of_the_command(check, tmp_path, flags):
    (tmp_path / "mine").write_text("kept")
    result = check(*flags)
    assert result.exit_code == 2
    assert "also uses that file" in result.stderr
    assert (tmp_path / "mine").read_text() == "kept"


def test_what_may_mislead_is_noted(check, tmp_path):
    (tmp_path / "bounds.toml").write_text('[variants."tflite/int8"]\nmax_drop = 1\n')
    output = " ".join(check("--bounds", "bounds.toml").stdout.split())
    assert "no test part, so every image was scored" in output
    assert "no tflite/int8, so its bounds were not used" in output


def test_a_bad_image_is_the_datas_fault_and_exits_2(check, tmp_path):
    (tmp_path / "data/red/empty.png").touch()
    result = check("--junit", "gate.xml")
    assert result.exit_code == 2
    assert "empty.png" in result.stderr
    assert not (tmp_path / "gate.xml").exists()
