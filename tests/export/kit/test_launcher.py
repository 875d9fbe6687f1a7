import os
import platform
import sys
import zipfile

import pytest

from cckd.export.kit import launcher

KIT = {"profile": "cpu", "profile_file": None, "data": "data/test.csv", "probes": False}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "KIT", tmp_path)
    return tmp_path


def test_with_no_command_it_benchmarks_the_kits_bundle_on_its_images(folder):
    filled = ["benchmark", str(folder / "bundle"), "--profile", "cpu", "--data", str(folder / "data/test.csv")]
    assert launcher.command_line([], KIT) == filled
    assert launcher.command_line(["--json", "out.json"], KIT) == [*filled, "--json", "out.json"]
    assert launcher.command_line(["doctor"], KIT) == ["doctor"]


def test_a_named_bundle_replaces_the_kits(folder):
    (folder / "manifest.json").touch()
    assert launcher.command_line(["build", str(folder)], KIT) == ["build", "--profile", "cpu", str(folder)]


def test_missing_libraries_come_from_the_kits_wheels_and_present_ones_need_no_set_up(folder):
    kit = {
        "wheels": True,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "machine": platform.machine(),
    }
    (folder / "wheels").mkdir()
    with zipfile.ZipFile(folder / "wheels/numpy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("numpy.py", "")
    (folder / "requirements.txt").write_text("numpy>=1.21\n")
    assert launcher.libraries(kit) is None
    (folder / "requirements.txt").write_text("numpy<2\n")
    assert os.listdir(launcher.libraries(kit)) == ["numpy.py"]


def test_pip_is_never_taken_from_the_working_folder(folder, monkeypatch, capfd):
    (folder / "requirements.txt").write_text("absent-library\n")
    (folder / "pip.py").write_text("raise SystemExit('a file in the working folder was run')")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(SystemExit):
        launcher.libraries({"wheels": False})
    assert "No matching distribution found for absent-library" in capfd.readouterr().err
