"""Atomic writes, checksums, and typed reading of JSON and TOML files."""

from __future__ import annotations

import glob
import hashlib
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterable, Iterator, TypeVar, Union

import msgspec

from ..profiles.tables import convert_table, load_table
from .errors import CckdError

StrPath = Union[str, "os.PathLike[str]"]
T = TypeVar("T")


def cache_root() -> Path:
    """Return CCKD_CACHE, else cckd in the user's cache folder."""
    root = os.environ.get("CCKD_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cckd")
    return Path(os.path.expanduser(root))


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces `path` only if the block succeeds. Open it only once.

    Success also removes the other scratch files of `path`. Those are a killed command's, or else a rival writer's,
    which then ends as if it had come first and been replaced.
    """
    target = Path(path)
    _check_is_file(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        with failing_as(target):
            scratch.touch()
            yield scratch
            try:
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
                scratch.replace(target)
            except FileNotFoundError:
                if not target.exists():
                    raise
            else:
                _remove_scratch_files(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def _check_is_file(target: Path) -> None:
    if target.exists() and not target.is_file():
        raise CckdError(f"Cannot write {target}: it is a folder or a device, not a file.")


def _remove_scratch_files(target: Path) -> None:
    for stale in target.parent.glob(f".{glob.escape(target.name)}.????????.partial"):
        with suppress(OSError):
            stale.unlink()


@contextmanager
def failing_as(path: StrPath) -> Iterator[None]:
    """Name `path` in a system error that names no file, as a full disk's does, or only a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or ".partial" in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[object]) -> None:
    """Refuse, before long work, a file that cannot be written, or that the same command also reads or writes.

    Inputs that are not paths are passed over.
    """
    taken = {Path(each).resolve() for each in inputs if isinstance(each, (str, os.PathLike))}
    for output in filter(None, outputs):
        _check_is_file(Path(output))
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
        table = msgspec.json.decode(content)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise CckdError(f"Cannot read {path}: it is damaged, or is not a JSON file of cckd's ({error}).") from error
    check_format(convert(table, _Header, path).format, newest_format, path)
    return convert(table, kind, path)


def check_format(found: object, newest_format: int, path: StrPath) -> None:
    """Refuse a file from a later cckd."""
    if isinstance(found, int) and found > newest_format:
        raise CckdError(f"{path} has format {found}, and this cckd reads up to {newest_format}. Upgrade cckd.")


def convert(table: Any, kind: type[T], origin: object) -> T:
    """Check plain values against `kind`. The error names `origin`: a file, or words such as "the options"."""
    try:
        return convert_table(table, kind)
    except ValueError as error:
        raise CckdError(f"Cannot use {origin}: {error}") from error


def read_json(path: StrPath, kind: type[T], newest_format: int, advice: str = "") -> T:
    """Read a JSON file that has a `format` number. `advice` ends any error, to say where a sound one comes from."""
    try:
        return decode_versioned(Path(path).read_bytes(), kind, newest_format, path)
    except (OSError, CckdError) as error:
        problem = f"Cannot read {path}: {error.strerror}" if isinstance(error, OSError) else error
        raise CckdError(f"{problem}\n{advice}".rstrip()) from error


def read_toml(path: StrPath, kind: type[T]) -> T:
    """Read a TOML file as `kind`."""
    try:
        return convert(load_table(Path(path)), kind, path)
    except ValueError as error:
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
