import pytest
from click.testing import CliRunner

from cckd.profiles import load_profile, profile_names
from cckd.runtime.cli import main


def profiles(*arguments):
    return CliRunner().invoke(main, ["profiles", *arguments])


@pytest.mark.parametrize("name", profile_names())
def test_a_listed_profile_prints_as_a_file_that_loads_back(tmp_path, name):
    assert name in profiles().stdout
    (tmp_path / "own.toml").write_text(profiles(name).stdout)
    assert load_profile(tmp_path / "own.toml") == load_profile(name)


def test_the_nano_gives_its_trtexec_command():
    assert "trtexec --onnx=tensorrt/model.fp16.onnx --fp16 --shapes=image:1x3x" in profiles("jetson-nano").stdout


def test_an_unknown_profile_could_not_run():
    assert profiles("orin").exit_code == 2
