"""The profile format and its loader."""

from __future__ import annotations

import os
from pathlib import Path
from typing import List, Literal, Optional

import msgspec

_FOLDER = Path(__file__).parent


class ProfileError(ValueError):
    """A profile is unknown or malformed."""


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What a device can run."""

    name: str
    #: Variants as "backend/precision", the fastest first.
    variants: List[str]
    opset: int = 17
    ir_version: int = 8
    #: The input type of TensorRT's graphs.
    tensorrt_input: Literal["uint8", "float32"] = "uint8"
    #: None uses every core.
    threads: Optional[int] = None
    workspace_mb: int = 1024
    dla_core: Optional[int] = None


def profile_names() -> list[str]:
    """List the built-in profiles."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_profile(name: str | os.PathLike[str]) -> Profile:
    """Load a built-in profile by name, or a TOML file by path."""
    path = _FOLDER / f"{name}.toml" if name in profile_names() else Path(name)
    return msgspec.toml.decode(path.read_bytes(), type=Profile)


def detect_profile() -> Profile:
    """Return the profile of this machine."""
    return load_profile("cpu")
