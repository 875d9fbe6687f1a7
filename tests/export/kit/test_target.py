import os
import zipfile

import pytest

from cckd.export.kit.launcher import requirements_for
from cckd.export.kit.target import download_wheels, requirements, resolve_target
from cckd.profiles import load_profile
from cckd.runtime import CckdError


@pytest.mark.parametrize(
    ("profile", "jetpack", "python"),
    [("jetson-xavier-nx", None, "3.8"), ("jetson-orin-nano", 7, "3.12"), ("raspberry-pi-5", None, "3.11")],
)
def test_the_jetpack_decides_the_python(profile, jetpack, python):
    assert resolve_target(load_profile(profile), jetpack, None, "aarch64").python == python


@pytest.mark.parametrize(("jetpack", "python", "message"), [(6, None, "4 or 5, not JetPack 6"), (5, "3.6", "3.8 or")])
def test_a_system_that_the_board_cannot_have_is_refused(jetpack, python, message):
    with pytest.raises(CckdError, match=message):
        resolve_target(load_profile("jetson-xavier-nx"), jetpack, python, "aarch64")


def test_requirements_follow_the_boards_python():
    old, new = (set(requirements_for(requirements(["tflite"]), python)) for python in ("3.8", "3.11"))
    assert old - new == {"tomli>=2.0", "tflite-runtime>=2.14", "numpy<2"}
    assert new - old == {"ai-edge-litert>=1.2"}


def test_wheels_are_those_of_the_boards_cpu_python_and_glibc(tmp_path, monkeypatch):
    fitting = "lib-1-cp38-cp38-manylinux_2_28_aarch64"
    for stem in (fitting, "lib-2-cp38-cp38-manylinux_2_34_aarch64", "lib-3-cp38-cp38-manylinux_2_28_x86_64"):
        release = stem.split("-")[1]
        with zipfile.ZipFile(tmp_path / f"{stem}.whl", "w") as wheel:
            wheel.writestr(f"lib-{release}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: lib\nVersion: {release}")
            wheel.writestr(f"lib-{release}.dist-info/WHEEL", "Wheel-Version: 1.0")
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(tmp_path)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    (tmp_path / "pip.py").write_text("raise SystemExit('a file in the working folder was run')")
    monkeypatch.chdir(tmp_path)
    target = resolve_target(load_profile("jetson-xavier-nx"), 5, None, "aarch64")
    assert [path.stem for path in download_wheels(["lib>=1"], target, tmp_path / "got")] == [fitting]
    with pytest.raises(CckdError, match=r"Python 3\.8 on aarch64"):
        download_wheels(["lib>=2"], target, tmp_path / "none")
