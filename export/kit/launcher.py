"""Run this kit: `python3 run.py [COMMAND] [OPTIONS]`. With no command, it benchmarks, or times its probes.

The commands are cckd's own (predict, map, benchmark, check, build, doctor, profiles), with the kit's bundle, profile
and images filled in. The first run puts any missing libraries in the kit's own folder, and changes nothing outside it.
"""

# `cckd pack` copies this file into each kit as run.py, so it keeps to the standard library of Python 3.8.

from __future__ import annotations

import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NoReturn

KIT = Path(__file__).resolve().parent

_NEWEST_PYTHON = "3.14"
_TAKE_BUNDLE = ("predict", "map", "benchmark", "check", "build")
_TAKE_DATA = ("benchmark", "check")
# `-m` would import from the working folder, which may be someone else's bundle.
_START = "import sys; sys.path[:] = filter(None, sys.path); import cckd.runtime.__main__"
_REQUIREMENT = re.compile(r'(([\w-]+)[<>=\d.,]*)(?:; python_version (<|>=) "([\d.]+)")?')


def version(text: str) -> tuple[int, ...]:
    """Make a version comparable."""
    return tuple(int(part) for part in re.findall(r"\d+", text)[:3])


def requirements_for(lines: list[str], python: str) -> list[str]:
    """Keep the requirements that apply to this version of Python, without their markers."""
    matches = filter(None, (_REQUIREMENT.fullmatch(line.strip()) for line in lines))
    return [each[1] for each in matches if not each[3] or (version(python) < version(each[4])) == (each[3] == "<")]


def is_installed(requirement: str) -> bool:
    """Tell whether this Python already has a library, within its bounds."""
    try:
        found = version(importlib.metadata.version(re.split("[<>]", requirement)[0]))
    except importlib.metadata.PackageNotFoundError:
        return False
    bounds = re.findall(r"(<|>=)([\d.]+)", requirement)
    return all((found < version(bound)) == (sign == "<") for sign, bound in bounds)


def remedy(python: str, machine: str) -> str:
    """Say what to do when pip has failed."""
    if version(python) > version(_NEWEST_PYTHON):
        return f"They may have no build for Python {python} yet. Run the kit with Python 3.8 to {_NEWEST_PYTHON}."
    return (
        "That needs a network and a recent pip "
        "(sudo apt install python3-pip; python3 -m pip install --user --upgrade pip). "
        f"To do without both, pack the kit with --wheels --python {python} --machine {machine}."
    )


def libraries(kit: dict[str, Any]) -> Path | None:
    """Return the folder of the kit's own libraries, filling it at first use. None if this Python has them all."""
    python, machine = f"{sys.version_info.major}.{sys.version_info.minor}", platform.machine()
    folder = KIT / "libraries" / f"python{python}-{machine}"
    if folder.is_dir():
        return folder
    wanted = requirements_for((KIT / "requirements.txt").read_text(encoding="utf-8").splitlines(), python)
    if all(map(is_installed, wanted)):
        return None

    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch) / "libraries"
        if kit["wheels"] and (kit["python"], kit["machine"]) == (python, machine):
            print(f"Unpacking the kit's wheels into {folder}", file=sys.stderr)
            # A board with no network often has no pip either, and these wheels need only to be unzipped.
            for wheel in sorted((KIT / "wheels").glob("*.whl")):
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(staged)
        else:
            if kit["wheels"]:
                print(f"The kit's wheels are for Python {kit['python']} on {kit['machine']}.", file=sys.stderr)
            print(f"Installing libraries for Python {python} on {machine} into {folder}", file=sys.stderr)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", str(staged)]
            # `-m` would take a pip.py from the working folder.
            if subprocess.run([*pip, *wanted], stdout=sys.stderr, cwd=scratch, check=False).returncode:
                _stop(f"Cannot install the libraries. {remedy(python, machine)}")
        if not folder.is_dir():
            staged.rename(folder)
    return folder


def command_line(arguments: list[str], kit: dict[str, Any]) -> list[str]:
    """Complete a command with the kit's bundle, profile and images. The user's options come last, so they win."""
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["probe" if kit["probes"] else "benchmark", *arguments]
    name, *rest = arguments
    profile = str(KIT / kit["profile_file"]) if kit["profile_file"] else kit["profile"]
    if name == "probe":
        return [name, str(KIT / "probes"), "--profile", profile, "--json", "probe-times.json", *rest]
    if name not in _TAKE_BUNDLE:
        return arguments
    named = bool(rest) and (Path(rest[0]) / "manifest.json").is_file()
    data = ["--data", str(KIT / kit["data"])] if kit["data"] and name in _TAKE_DATA else []
    return [name, *([] if named else [str(KIT / "bundle")]), "--profile", profile, *data, *rest]


def main(arguments: list[str]) -> NoReturn:
    """Become the command. The path travels in the environment, since a benchmark starts more processes."""
    try:
        kit = json.loads((KIT / "kit.json").read_text(encoding="utf-8"))
        places = [KIT, libraries(kit), os.environ.get("PYTHONPATH")]
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        _stop(f"Cannot set up the kit: {error}. Unpack it again, in a folder that you can write to.")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(str(place) for place in places if place)}
    os.execve(sys.executable, [sys.executable, "-c", _START, *command_line(arguments, kit)], environment)


def _stop(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
