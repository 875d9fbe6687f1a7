"""Device profiles as text for people."""

from __future__ import annotations

import json

import msgspec

from ..profiles import Profile, detect_profile, profile_names, trtexec_command
from .board import resolve_profile
from .table import table


def format_profiles() -> str:
    """List the built-in profiles, and name this machine's."""
    rows = [
        [each.name, each.description, each.variants[0], ", ".join(each.backends), ", ".join(map(str, each.jetpack))]
        for each in map(resolve_profile, profile_names())
    ]
    listed = table(("Profile", "Board", "First choice", "Backends", "JetPack"), rows, range(5))
    return f"{listed}\n\nThis machine: {detect_profile().name}. `cckd profiles NAME` prints one in full."


def format_profile(profile: Profile) -> str:
    """Write a profile as TOML that `load_profile` reads back, with any advice as comments."""
    # JSON's strings, numbers and lists are TOML's too, so the board needs no library that writes TOML.
    settings = msgspec.structs.asdict(profile)
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items() if value is not None]
    if profile.jetpack[:1] == [4]:
        lines += [
            "",
            "# JetPack 4 has Python 3.6, which cckd does not support. Export with this profile, copy the bundle to the",
            "# board, and run this in its folder. SIZE is preprocess.size in manifest.json.",
            f"#   {trtexec_command()}",
            '# The input "image" is float32, N x 3 x SIZE x SIZE, RGB from 0 to 255. The graph normalises it.',
        ]
    elif 4 in profile.jetpack:
        lines += ["", "# On JetPack 4, export with the profile jetson-nano instead: `cckd profiles jetson-nano`."]
    return "\n".join(lines)
