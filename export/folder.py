"""Replacing a bundle folder whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..runtime.bundle import Bundle
from ..runtime.errors import CckdError
from ..runtime.files import failing_as
from ..runtime.manifest import MANIFEST_NAME


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other cckd commands out of a folder, which is made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise CckdError(f"Another cckd command is working in {folder}. Wait for it to end.") from error
    try:
        yield
    finally:
        lock.release()


def check_replaceable(out: Path) -> None:
    """Refuse a place that holds anything but a bundle's own files."""
    if out.is_file():
        raise CckdError(f"{out} is a file. A bundle is a folder.")
    ours = set()
    if (out / MANIFEST_NAME).is_file():
        try:
            ours = set(Bundle(out).files())
        except CckdError as error:
            raise CckdError(f"{error}\nTo export there, first remove {out}.") from error
    for path in out.rglob("*"):
        if not path.is_dir() and path not in ours and path.name not in (".DS_Store", "Thumbs.db"):
            raise CckdError(
                f"{out} holds {path.relative_to(out)}, which is no part of a bundle. Move it, or choose another --out."
            )


@contextmanager
def staged(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a folder that becomes `out` if the block succeeds, and a scratch folder that never survives it."""
    check_replaceable(out)
    out = out.resolve()
    work = out.with_name(f".{out.name}.partial")
    new, scratch, old = work / "new", work / "scratch", work / "old"
    with failing_as(out), locked(work):
        if old.exists() and not out.exists():  # An earlier export was killed between the two renames.
            old.rename(out)
        try:
            for folder in (new, scratch, old):
                shutil.rmtree(folder, ignore_errors=True)
            new.mkdir()
            scratch.mkdir()
            yield new, scratch
            check_replaceable(out)
            if out.exists():
                out.rename(old)
            new.rename(out)
        finally:
            if old.exists() and not out.exists():
                old.rename(out)
            shutil.rmtree(work, ignore_errors=True)
