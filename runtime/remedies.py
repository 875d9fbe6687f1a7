"""How to get each runtime, for a given board and Python. A board needs only the runtime's own library."""

from __future__ import annotations

import importlib.util
import platform
import shlex
import sys
from typing import NamedTuple

from ..profiles import trtexec_command

# JetPack builds TensorRT's bindings for its own Python alone.
_JETPACK_PYTHON = {5: (3, 8), 6: (3, 10), 7: (3, 12)}
_NEWEST_PYTHON = (3, 14)


class Host(NamedTuple):
    """What decides how a runtime is installed."""

    python: tuple[int, int]
    #: As `platform.machine()`, but "armv7l" for every 32-bit Arm Python.
    machine: str
    system: str = "Linux"
    #: The major version; None off a Jetson.
    jetpack: int | None = None
    #: Whether this Python is a virtual environment that hides the system's packages.
    isolated: bool = False
    #: The command that installs into this Python.
    install: str = "pip install"


def this_host(jetpack: int | None) -> Host:
    """Describe the running Python."""
    machine, python = platform.machine(), shlex.quote(sys.executable)
    # A 32-bit Raspberry Pi OS runs on a 64-bit kernel, which calls itself aarch64.
    if machine.startswith(("arm", "aarch")) and sys.maxsize < 2**32:
        machine = "armv7l"
    made_by_uv = sys.prefix != sys.base_prefix and not importlib.util.find_spec("pip")
    return Host(
        python=sys.version_info[:2],
        machine=machine,
        system=platform.system(),
        jetpack=jetpack,
        isolated=sys.prefix != sys.base_prefix and "/usr/lib/python3/dist-packages" not in sys.path,
        install=f"uv pip install --python {python}" if made_by_uv else f"{python} -m pip install",
    )


def remedy(backend: str, host: Host) -> str:
    """Return the command that installs a backend's runtime or, where none can, what to do instead."""
    if backend == "tensorrt" and host.jetpack:
        return _jetson_tensorrt(host.jetpack, host)
    if backend == "tensorrt" and (host.system == "Darwin" or host.machine.startswith(("arm", "aarch"))):
        return "TensorRT needs a Jetson, or a PC with an NVIDIA GPU."
    if host.machine == "armv7l" and (backend != "tflite" or host.python > (3, 11)):
        return "Install a 64-bit system: there is no build for this Python on 32-bit Arm."
    if backend != "openvino" and host.python > _NEWEST_PYTHON:
        return f"Use Python {_dotted(_NEWEST_PYTHON)}: there may be no build for {_dotted(host.python)} yet."
    if backend == "tflite":
        old = host.python < (3, 9) or host.machine == "armv7l"
        return f'{host.install} tflite-runtime "numpy<2"' if old else f"{host.install} ai-edge-litert"
    return f"{host.install} {backend}"


def _jetson_tensorrt(jetpack: int, host: Host) -> str:
    if jetpack < 5:
        return f"JetPack {jetpack} runs the graphs of the profile jetson-nano with: {trtexec_command()}"
    install = "sudo apt install python3-libnvinfer nvidia-jetpack"
    if host.isolated or host.python != _JETPACK_PYTHON.get(jetpack, host.python):
        return f"{install} && /usr/bin/python3 -m venv --system-site-packages ~/cckd-env && . ~/cckd-env/bin/activate"
    return install


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
