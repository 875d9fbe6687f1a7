import os
import platform
import sys
import zipfile

import pytest

from cckd.export.kit import launcher

KIT = {"profile": "cpu", "profile_file": None, "data": "data/test.csv", "wheels": True, "machine": platform.machine()}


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
    kit = KIT | {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    (folder / "wheels").mkdir()
    with zipfile.ZipFile(folder / "wheels/numpy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("numpy.py", "")
    (folder / "requirements.txt").write_text("numpy>=1.21\n")
    assert launcher.libraries(kit) is None
    (folder / "requirements.txt").write_text("numpy<2\n")
    assert os.listdir(launcher.libraries(kit)) == ["numpy.py"]
