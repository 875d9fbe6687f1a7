"""The system that a kit is for: its Python, the libraries it needs, and their wheels."""

import importlib.util
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...profiles import Profile
from ...runtime.errors import CckdError, UnavailableError, unknown
from .launcher import requirements_for, version

MACHINES = ("aarch64", "x86_64")

# Each JetPack's Python, and the minor version of its glibc.
_JETPACKS = {4: ("3.6", 27), 5: ("3.8", 31), 6: ("3.10", 35), 7: ("3.12", 39)}
# Elsewhere the system is taken to be Debian 12, which Raspberry Pi OS Bookworm is.
_DEBIAN = ("3.11", 36)
_OLDEST_MANYLINUX = 17

_LIBRARIES = (
    "click>=8.1",
    "msgspec>=0.18",
    "numpy>=1.21",
    "onnxruntime>=1.16",
    "pillow>=10.1",
    "tabulate>=0.9",
    'tomli>=2.0; python_version < "3.11"',
)
# imagecodecs has no Arm build for Python 3.8. There, tifffile reads uncompressed, Deflate and PackBits files alone.
_RASTER_LIBRARIES = ('imagecodecs>=2024.6; python_version >= "3.9"', "tifffile>=2023.7.10")
# TensorRT comes with JetPack. tflite-runtime, the only TFLite for Python 3.8, is built against NumPy 1.
_BACKEND_LIBRARIES = {
    "openvino": ("openvino>=2024.4",),
    "tflite": (
        'ai-edge-litert>=1.2; python_version >= "3.9"',
        'tflite-runtime>=2.14; python_version < "3.9"',
        'numpy<2; python_version < "3.9"',
    ),
}


class Target(NamedTuple):
    """A board's system."""

    jetpack: int | None
    python: str
    machine: str
    glibc_minor: int

    @property
    def runs_cckd(self) -> bool:
        """JetPack 4's Python is too old, so that board runs the graphs with trtexec."""
        return self.jetpack != 4


def resolve_target(profile: Profile, jetpack: int | None, python: str | None, machine: str) -> Target:
    """Fill in what was not named: the board's usual JetPack, and that JetPack's Python."""
    if machine not in MACHINES:
        raise unknown("machine", machine, MACHINES)
    if jetpack is None:
        jetpack = next(iter(profile.jetpack), None)
    elif jetpack not in profile.jetpack:
        takes = f"JetPack {' or '.join(map(str, sorted(profile.jetpack)))}" if profile.jetpack else "no JetPack"
        raise CckdError(f"The profile {profile.name} takes {takes}, not JetPack {jetpack}.")
    if jetpack is not None and jetpack not in _JETPACKS:
        raise unknown("JetPack", jetpack, map(str, _JETPACKS))
    usual, glibc_minor = _DEBIAN if jetpack is None else _JETPACKS[jetpack]
    if python is not None and not (re.fullmatch(r"3\.\d+", python) and version(python) >= (3, 8)):
        raise CckdError(f"The board's Python must be 3.8 or later, written like 3.11, not '{python}'.")
    return Target(jetpack, python or usual, machine, glibc_minor)


def requirements(backends: Iterable[str], rasters: bool = False) -> list[str]:
    """List the lines of requirements.txt for a kit with these backends. `rasters` adds 16-bit and multi-band files."""
    runtimes = [line for name in sorted(set(backends)) for line in _BACKEND_LIBRARIES.get(name, ())]
    return [*_LIBRARIES, *runtimes, *(_RASTER_LIBRARIES if rasters else ())]


def download_wheels(lines: list[str], target: Target, folder: Path) -> list[Path]:
    """Fetch the wheels of these requirements and of all that they need, from wherever pip is set to look."""
    if importlib.util.find_spec("pip") is None:
        raise UnavailableError("Fetching wheels needs pip. Run: python -m ensurepip")
    # pip takes each platform tag literally, and reads markers as this Python, not as the board's.
    tags = [f"manylinux_2_{minor}" for minor in range(target.glibc_minor, _OLDEST_MANYLINUX - 1, -1)]
    command = [
        *(sys.executable, "-P", "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", str(folder)),
        *("--python-version", target.python, "--implementation", "cp"),
        *(f"--platform={tag}_{target.machine}" for tag in (*tags, "manylinux2014")),
        *requirements_for(lines, target.python),
    ]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        cause = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise CckdError(f"Cannot fetch the wheels for Python {target.python} on {target.machine}:\n{cause}")
    return sorted(folder.glob("*.whl"))
