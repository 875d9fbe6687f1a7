"""Describing the machine that a measurement comes from."""

from __future__ import annotations

import platform
from pathlib import Path

from ..profiles import Profile, board_model, jetpack_version, l4t_release
from ..profiles.detect import ROOT
from .machine import core_count, cpu_features, cpu_name
from .results import Device
from .sensors import power_mode
from .sensors.cpufreq import CpuFreq


def describe_device(profile: Profile, root: Path = ROOT) -> Device:
    """Collect the facts that figures depend on."""
    return Device(
        profile=profile.name,
        board=board_model(root),
        system=f"{platform.system()} {platform.machine()}",
        python=platform.python_version(),
        cpu=cpu_name(),
        cpu_features=cpu_features(),
        cores=core_count(),
        jetpack=jetpack_version(root),
        l4t=l4t_release(root),
        power_mode=power_mode(),
        cpu_clocks_pinned=CpuFreq(root).pinned(),
    )


def format_device(device: Device) -> str:
    """Describe a machine in a few lines."""
    features = f" ({' '.join(device.cpu_features)})" if device.cpu_features else ""
    pinned = {True: "pinned", False: "not pinned", None: "n/a"}[device.cpu_clocks_pinned]
    jetpack = f", JetPack {device.jetpack} (L4T {device.l4t})" if device.jetpack else ""
    return (
        f"Board: {device.board or 'n/a'}; profile {device.profile}\n"
        f"CPU: {device.cpu}, {device.cores} core(s){features}\n"
        f"System: {device.system}, Python {device.python}{jetpack}\n"
        f"Power mode: {device.power_mode or 'n/a'}; CPU clocks: {pinned}"
    )
