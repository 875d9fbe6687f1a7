"""Atomic writes, checksums, and typed reading of JSON and TOML files."""

from __future__ import annotations

import hashlib
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterable, Iterator, TypeVar, Union

import msgspec

from .errors import CckdError

StrPath = Union[str, "os.PathLike[str]"]
T = TypeVar("T")


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces `path` only if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[object]) -> None:
    """Refuse, before long work, a file that cannot be written, or that the same command also reads or writes.

    Inputs that are not paths are passed over.
    """
    taken = {Path(each).resolve() for each in inputs if isinstance(each, (str, os.PathLike))}
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if path in taken:
            raise CckdError(f"Cannot write {output}: this command also uses that file. Choose another name.")
        folder = next(parent for parent in path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise CckdError(f"Cannot write {output}: {folder} is not a folder that you may write in.")
        taken.add(path)


def write_atomic(path: StrPath, content: bytes | str) -> None:
    """Write a whole file or nothing. Text is saved as UTF-8."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: StrPath, value: Any) -> None:
    """Save plain values and msgspec structs as indented JSON."""
    write_atomic(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


class _Header(msgspec.Struct):
    format: int


def decode_versioned(content: bytes | str, kind: type[T], newest_format: int, path: StrPath) -> T:
    """Decode JSON from `path` that has a `format` number, and refuse a format from a later cckd."""
    try:
        found = msgspec.json.decode(content, type=_Header).format
        if found > newest_format:
            raise CckdError(f"{path} has format {found}, and this cckd reads up to {newest_format}. Upgrade cckd.")
        return msgspec.json.decode(content, type=kind)
    except (ValueError, msgspec.DecodeError) as error:
        raise CckdError(f"Cannot read {path}: {error}") from error


def read_json(path: StrPath, kind: type[T], newest_format: int) -> T:
    """Read a JSON file that has a `format` number."""
    try:
        return decode_versioned(Path(path).read_bytes(), kind, newest_format, path)
    except OSError as error:
        raise CckdError(f"Cannot read {path}: {error.strerror}") from error


def read_toml(path: StrPath, kind: type[T]) -> T:
    """Read a TOML file as `kind`."""
    try:
        return msgspec.toml.decode(Path(path).read_text(encoding="utf-8-sig"), type=kind)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise CckdError(f"Cannot read {path}: {error}") from error


def sha256_file(path: StrPath) -> str:
    """Return a file's SHA-256 in hexadecimal."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(*values: Any) -> str:
    """Return a short key that changes whenever one of these JSON-like values does."""
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:20]
