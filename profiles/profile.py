"""The profile format and its loader."""

from __future__ import annotations

import os
from pathlib import Path
from typing import List, Literal, Optional

import msgspec

from .tables import convert_table, load_table

BACKENDS = ("onnxruntime", "openvino", "tflite", "tensorrt")
PRECISIONS = ("fp32", "fp16", "int8")

_FOLDER = Path(__file__).parent
# Per-channel INT8 scales need opset 13, which came with IR version 7.
_LEAST = {"opset": 13, "ir_version": 7, "threads": 1, "workspace_mb": 1, "dla_core": 0}


class ProfileError(ValueError):
    """A profile is unknown or malformed."""


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What a device can run."""

    name: str
    description: str = ""
    #: Variants as "backend/precision", the fastest first.
    variants: List[str]
    opset: int = 17
    ir_version: int = 8
    #: The input type of TensorRT's graphs.
    tensorrt_input: Literal["uint8", "float32"] = "uint8"
    #: None uses every core.
    threads: Optional[int] = None
    #: The RAM of the board's smallest model.
    memory_gb: Optional[float] = None
    workspace_mb: int = 1024
    dla_core: Optional[int] = None
    #: The rails of tegrastats or the INA3221 whose sum is the board's power.
    power_rails: List[str] = []
    #: The major versions of JetPack that the board takes, the usual one first.
    jetpack: List[int] = []

    def __post_init__(self) -> None:
        if not self.variants:
            raise ValueError('variants is empty; list at least one, such as "onnxruntime/fp32"')
        for variant in self.variants:
            backend, slash, precision = variant.partition("/")
            if not slash:
                raise ValueError(f"the variant '{variant}' is not of the form backend/precision")
            for kind, value, choices in (("backend", backend, BACKENDS), ("precision", precision, PRECISIONS)):
                if value not in choices:
                    raise ValueError(f"unknown {kind} '{value}' in '{variant}'; choose from {', '.join(choices)}")
        for key in ("variants", "power_rails"):
            names = getattr(self, key)
            if len(set(names)) < len(names):
                raise ValueError(f"{key} lists '{max(names, key=names.count)}' more than once")
        for key, least in _LEAST.items():
            given = getattr(self, key)
            if given is not None and given < least:
                raise ValueError(f"{key} must be at least {least}, not {given}")
        if self.memory_gb is not None and not self.memory_gb > 0:
            raise ValueError(f"memory_gb must be above 0, not {self.memory_gb}")

    @property
    def backends(self) -> list[str]:
        """The backends of its variants, the fastest first."""
        return list(dict.fromkeys(variant.partition("/")[0] for variant in self.variants))


def profile_names() -> list[str]:
    """List the built-in profiles."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_profile(name: str | os.PathLike[str]) -> Profile:
    """Load a built-in profile by name, or a TOML file by path. Raises ProfileError."""
    names = profile_names()
    path = _FOLDER / f"{name}.toml" if name in names else Path(name)
    if not os.path.isfile(path):
        raise ProfileError(f"Unknown profile '{name}'; choose from {', '.join(names)}, or give a TOML file's path.")
    try:
        return convert_table(load_table(path), Profile)
    except ValueError as error:
        raise ProfileError(f"Cannot use the profile {path}: {error}") from error
