"""Which board this is. Each function takes the root of the file system, and none fails on an unknown machine."""

from __future__ import annotations

import re
from pathlib import Path

from .profile import Profile, load_profile

ROOT = Path("/")

# The first match wins. Boards that share a chip differ in their module's part number or, failing that, in the model's
# free text. The number comes first, since an Orin Nano's carrier also takes an Orin NX and keeps its own name.
_BOARDS = (
    ("tegra264", "", "jetson-agx-thor"),
    ("tegra23", "p3701", "jetson-agx-orin"),
    ("tegra23", "p3767-000[01]", "jetson-orin-nx"),
    ("tegra23", "p3767-000[345]", "jetson-orin-nano"),
    ("tegra23", "agx", "jetson-agx-orin"),
    ("tegra23", r"\bnx\b", "jetson-orin-nx"),
    ("tegra23", "", "jetson-orin-nano"),
    ("tegra194", r"p3668|\bnx\b", "jetson-xavier-nx"),
    ("tegra194", "", "jetson-agx-xavier"),
    ("tegra210", "", "jetson-nano"),
    ("bcm2712", "", "raspberry-pi-5"),
    ("bcm2711", "", "raspberry-pi-4"),
)
# The first major release of L4T in each JetPack.
_JETPACKS = ((38, 7), (36, 6), (34, 5), (31, 4))


def detect_profile(root: Path = ROOT) -> Profile:
    """Return the profile of this machine: that of its board, or "cpu"."""
    compatible = _read(root / "proc/device-tree/compatible").lower()
    described = f"{compatible} {board_model(root) or ''}".lower()
    names = (name for chip, module, name in _BOARDS if chip in compatible and re.search(module, described))
    return load_profile(next(names, "cpu"))


def board_model(root: Path = ROOT) -> str | None:
    """Return the name that the board gives itself, if it has one."""
    return _read(root / "proc/device-tree/model") or None


def l4t_release(root: Path = ROOT) -> str | None:
    """Return the release of Jetson Linux, such as "36.4.7"; None off a Jetson."""
    found = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", _read(root / "etc/nv_tegra_release"))
    return ".".join(found.groups()) if found else None


def jetpack_version(root: Path = ROOT) -> int | None:
    """Return the major version of the installed JetPack; None off a Jetson."""
    major = int((l4t_release(root) or "0").partition(".")[0])
    return next((jetpack for first, jetpack in _JETPACKS if major >= first), None)


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").replace("\0", " ").strip()
    except OSError:
        return ""
