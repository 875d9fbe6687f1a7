"""Getting a named data set into its folder: download, verify and unpack, whole or not at all."""

from __future__ import annotations

import logging
import shutil
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Callable

from .errors import CckdError
from .lazy import require
from .named_data import NamedSet

log = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 16 * 10**9
MAX_MEMBERS = 200_000


def fetch(named: NamedSet, check: Callable[[Path, object], object]) -> None:
    """Make the data set's folder, unless it is there. `check(folder, origin)` may refuse what was unpacked."""
    if named.folder.exists():
        return
    if named.by_hand and not named.archive.is_file():
        raise CckdError(f"{named.name} must be downloaded by hand, from {named.url}\n{_by_hand(named)}")
    named.folder.parent.mkdir(parents=True, exist_ok=True)
    work = named.folder.with_name(f".{named.name}.partial")
    # The processes of torchrun all arrive here together. One does the work.
    with require("filelock", "train").FileLock(work.with_suffix(".lock")):
        if named.folder.exists():
            return
        shutil.rmtree(work, ignore_errors=True)
        try:
            own = named.archive.is_file()
            archive, origin = (named.archive, named.archive) if own else (_download(named, work), named.url)
            _verify(archive, named.md5, origin)
            log.info("Unpacking %s into %s", named.name, named.folder)
            _unpack(archive, work / "unpacked", origin)
            check(work / "unpacked", origin)
            (work / "unpacked").rename(named.folder)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _by_hand(named: NamedSet) -> str:
    return f"Save its ZIP archive as {named.archive}, or unpack it into {named.folder}, and repeat the command."


def _download(named: NamedSet, folder: Path) -> Path:
    pooch = require("pooch", "train")
    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s from %s", named.name, named.url)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    try:
        return Path(pooch.retrieve(named.url, None, named.archive.name, folder, downloader=downloader))
    except OSError as error:
        raise CckdError(
            f"Cannot download {named.url}: {error}\nTry again, or get it another way. {_by_hand(named)}"
        ) from error


def _verify(archive: Path, md5: str | None, origin: object) -> None:
    if md5 and (found := require("pooch", "train").file_hash(str(archive), "md5")) != md5:
        raise CckdError(f"{origin} is damaged or was changed: its MD5 is {found}, not {md5}. Download it again.")


def _unpack(archive: Path, folder: Path, origin: object) -> None:
    """zipfile keeps every member inside `folder`, makes no links, and writes no more than a member's stated size."""
    folder.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as file:
            members = file.infolist()
            size = sum(member.file_size for member in members)
            if size > MAX_UNPACKED_BYTES or len(members) > MAX_MEMBERS:
                raise CckdError(
                    f"{origin} holds {size:,} bytes in {len(members):,} files, "
                    f"over the limit of {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files."
                )
            file.extractall(folder)
    # RuntimeError is a password, or a kind of compression that zipfile lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise CckdError(f"Cannot unpack {origin}: {error}") from error
