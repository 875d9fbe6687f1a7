"""What this machine can run and measure, and how to get the rest."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from pathlib import Path
from typing import List, Optional

import msgspec

from ..profiles import Profile
from ..profiles.detect import ROOT, detect_profile
from .backends import BACKENDS, backend_class
from .benchmarking.process import crash_reason
from .board import resolve_profile
from .device import describe_device, format_device
from .files import StrPath
from .remedies import Host, remedy, this_host
from .results import Device
from .sensors import Monitor, Reading, open_sensors
from .sensors.rapl import package_zones
from .table import number, table

# A library built for another processor or NumPy can take down the process that imports it.
_PROBE = """\
import sys
library, module, *sys.path[:] = sys.argv[1:]
__import__(module)
print("\\n" + str(getattr(sys.modules[library], "__version__", "unknown")))
"""
_PROBE_TIMEOUT_S = 120
_WATCH_S = 0.9


class RuntimeStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One backend's library on this machine."""

    backend: str
    #: Whether the profile has variants for it.
    wanted: bool
    library: Optional[str] = None
    version: Optional[str] = None
    #: Why it cannot be used, and what mends that. Both are None if it imports.
    problem: Optional[str] = None
    fix: Optional[str] = None


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `diagnose`."""

    device: Device
    runtimes: List[RuntimeStatus]
    sensors: Reading
    #: How to make power readable, where it is not and can be.
    power_fix: Optional[str]


def diagnose(profile: Profile | StrPath | None = None, *, root: Path = ROOT) -> Diagnosis:
    """Describe this machine, try to import each runtime, and read the sensors, as `cckd doctor` does.

    Args:
        profile: A profile's name or file; by default the board is detected.
        root: The root of the file system in which to look for the board and its sensors.

    Raises:
        CckdError: The profile is unknown or malformed. A missing runtime is no error.
    """
    board = detect_profile(root) if profile is None else resolve_profile(profile)
    device = describe_device(board, root)
    # A container hides the release file, and pip's TensorRT does not work on a Jetson even there.
    host = this_host(device.jetpack or next(iter(detect_profile(root).jetpack), None))
    with Monitor(open_sensors(board, root)) as monitor:
        sensors = monitor.watch(_WATCH_S)
    return Diagnosis(
        device=device,
        runtimes=[_probe(name, name in board.backends, host) for name in dict.fromkeys((*board.backends, *BACKENDS))],
        sensors=sensors,
        power_fix=None if sensors.power_w else _power_fix(board, root),
    )


def format_diagnosis(diagnosis: Diagnosis) -> str:
    """Lay out all that `cckd doctor` prints."""
    rows = [
        [
            each.backend,
            each.library or "n/a",
            each.version or "n/a",
            "yes" if each.wanted else "no",
            each.problem or "ok",
        ]
        for each in diagnosis.runtimes
    ]
    sensors = diagnosis.sensors
    power = f"{number(sensors.power_w)} W, from {sensors.power_source}" if sensors.power_w else "n/a"
    temperature = "n/a" if sensors.temperature_c is None else f"{number(sensors.temperature_c, 1)} C"
    fixes = [
        f"  {each.backend}: {each.fix}" for each in diagnosis.runtimes if each.fix and (each.wanted or each.library)
    ]
    if diagnosis.power_fix:
        fixes.append(f"  power: {diagnosis.power_fix}")
    return "\n\n".join(
        [
            f"{format_device(diagnosis.device)}\nPower: {power}; temperature: {temperature}",
            table(("Backend", "Library", "Version", "In profile", "State"), rows, range(5)),
            "\n".join(["To fix:", *fixes]) if fixes else "Every runtime of this profile is installed.",
        ]
    )


def _probe(backend: str, wanted: bool, host: Host) -> RuntimeStatus:
    library = next((name for name in backend_class(backend).libraries if importlib.util.find_spec(name)), None)
    problem = "not installed"
    if library:
        module = f"{library}.interpreter" if backend == "tflite" else library
        command = [sys.executable, "-c", _PROBE, library, module, *map(str, sys.path)]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            problem = "Its import hangs"
        else:
            if done.returncode == 0 and done.stdout.strip():
                version = done.stdout.decode(errors="replace").split()[-1].partition("-")[0]
                return RuntimeStatus(backend=backend, wanted=wanted, library=library, version=version)
            problem = crash_reason(done.returncode, done.stderr)
        host = host._replace(install=f"{host.install} --force-reinstall")
    return RuntimeStatus(backend=backend, wanted=wanted, library=library, problem=problem, fix=remedy(backend, host))


def _power_fix(profile: Profile, root: Path) -> str | None:
    if package_zones(root):
        return "Run the benchmark with sudo: only root may read RAPL's counters."
    if profile.power_rails:
        return "Put tegrastats on the PATH, and run the benchmark with sudo if it prints no rails."
    if profile.name == "raspberry-pi-5":
        return "sudo usermod -aG video $USER  # then log in again, so that vcgencmd may ask the firmware"
    return None
