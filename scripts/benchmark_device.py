#!/usr/bin/env python3
"""`cckd benchmark` for a board on which cckd is not installed. It runs from a checkout, on Python 3.8+.

python3 scripts/benchmark_device.py BUNDLE [--data DATA] [--json FILE] ...
python3 scripts/benchmark_device.py --doctor
"""

# Python 3.6 must be able to parse this file, to tell JetPack 4's users what to do.
import importlib.util
import sys
import types
from pathlib import Path
from typing import Any, List, Tuple

LIBRARIES = {"click": "click", "msgspec": "msgspec", "numpy": "numpy", "PIL": "pillow", "tabulate": "tabulate"}


def lack() -> str:
    """Say what this Python lacks and how to get it, or return ""."""
    version = tuple(sys.version_info)
    if version < (3, 8):
        return "cckd needs Python 3.8 or later. On JetPack 4, use trtexec: `cckd profiles jetson-nano` tells how."
    libraries = LIBRARIES if version >= (3, 11) else {**LIBRARIES, "tomli": "tomli"}
    missing = " ".join(package for module, package in libraries.items() if not importlib.util.find_spec(module))
    return missing and f"Libraries are missing. Run: {sys.executable} -m pip install {missing}"


def mount_source() -> None:
    """Make the source beside this script importable as `cckd`."""
    package = sys.modules["cckd"] = types.ModuleType("cckd")
    package.__path__ = [str(Path(__file__).resolve().parents[1])]


def main(arguments: List[str]) -> None:
    problem = lack()
    if problem:
        print(f"Error: {problem}", file=sys.stderr)
        sys.exit(2)
    mount_source()
    from cckd.runtime.cli import BOARD_COMMANDS, Commands

    class Script(Commands):
        def resolve_command(self, ctx: Any, args: List[str]) -> Tuple[str, Any, List[str]]:
            """Keep the command's name out of usage lines, since the user does not type it."""
            _, command, rest = super().resolve_command(ctx, args)
            return "", command, rest

    name = "doctor" if "--doctor" in arguments else "benchmark"
    Script(BOARD_COMMANDS)([name, *(argument for argument in arguments if argument != "--doctor")])


if __name__ == "__main__":
    main(sys.argv[1:])
