"""Engines and timing caches on disk. A file is one line of JSON that says what it is for, then TensorRT's bytes."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...files import cache_root, fingerprint, sha256_file, write_atomic
from .builder import Built, Settings


class Target(msgspec.Struct, frozen=True):
    """What an engine is tied to."""

    tensorrt: str
    gpu: str

    def __str__(self) -> str:
        return f"TensorRT {self.tensorrt} on {self.gpu}"


class Entry(NamedTuple):
    """The content of a whole, unchanged cache file."""

    target: Target
    content: bytes


class _Header(msgspec.Struct):
    target: Target
    sha256: str


def cache_folder() -> Path:
    """Return the folder of the engines."""
    return cache_root() / "tensorrt"


class EngineCache:
    """The place of one engine: this graph's content, with these settings, for this target."""

    def __init__(self, graph: Path, settings: Settings, target: Target) -> None:
        self._target = target
        self._key = fingerprint(sha256_file(graph), settings, settings.max_batch)
        self.path = cache_folder() / f"{self._key}-{fingerprint(target)}.engine"
        self._timings = self.path.with_name(f"{fingerprint(target)}.timings")

    def engine(self) -> Entry | None:
        """Return the stored engine, or None if it is missing or damaged. The caller must check its target."""
        return _read(self.path)

    def other_targets(self) -> list[Target]:
        """List the other versions and GPUs for which the same engine is stored."""
        entries = map(_read, sorted(self.path.parent.glob(f"{self._key}-*.engine")))
        return [entry.target for entry in entries if entry and entry.target != self._target]

    def timings(self) -> bytes:
        """Return the timing cache that all graphs share on this target. Empty if there is no sound one."""
        entry = _read(self._timings)
        return entry.content if entry and entry.target == self._target else b""

    def save(self, built: Built) -> None:
        """Store an engine and its timing cache, each whole or not at all."""
        for path, content in ((self.path, built.plan), (self._timings, built.timings)):
            header = _Header(self._target, hashlib.sha256(content).hexdigest())
            write_atomic(path, msgspec.json.encode(header) + b"\n" + content)


def _read(path: Path) -> Entry | None:
    try:
        with path.open("rb") as file:
            header = msgspec.json.decode(file.readline(), type=_Header)
            content = file.read()
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    return Entry(header.target, content) if hashlib.sha256(content).hexdigest() == header.sha256 else None
