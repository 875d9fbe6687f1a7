"""A kit's archive, and the index that marks it as one."""

import io
import re
import shlex
import tarfile
import time
import zlib
from pathlib import Path, PurePosixPath

import msgspec

from ...runtime.errors import CckdError
from ...runtime.files import StrPath, atomic_path
from .target import Target

FORMAT = 1
_INDEX = "kit.json"

#: A kit's files by their path inside it: a file to copy, or text.
type Contents = dict[str, Path | str]


class KitIndex(msgspec.Struct, frozen=True, kw_only=True):
    """The content of kit.json, which marks an archive as a kit and tells the launcher what it holds."""

    cckd_kit: int
    profile: str
    #: The user's own profile and the list of images, relative to the kit.
    profile_file: str | None
    data: str | None
    jetpack: int | None
    python: str
    machine: str
    wheels: bool
    variants: list[str]
    #: It holds the candidates of `cckd fit` in place of a bundle.
    probes: bool = False


class Kit(msgspec.Struct, frozen=True, kw_only=True):
    """A kit that was written."""

    path: Path
    index: KitIndex
    #: What to type on the board, beside the archive.
    command: str


def write_kit(out: Path, index: KitIndex, target: Target, profile: StrPath, contents: Contents) -> Kit:
    """Write the archive, with the index first, where `_is_kit` looks for it."""
    head: Contents = {_INDEX: msgspec.json.format(msgspec.json.encode(index)).decode() + "\n"}
    if index.profile_file:
        head[index.profile_file] = Path(profile)
    folder = _folder_name(out)
    _write_archive(out, folder, head | contents)
    start = "python3 run.py" if target.runs_cckd else "sh run.sh"
    return Kit(path=out, index=index, command=f"tar xf {shlex.quote(out.name)} && cd {folder} && {start}")


def check_replaceable(out: Path) -> None:
    """Refuse a place that holds anything but an earlier kit, or a name that promises another format."""
    if out.suffix.lower() == ".zip":
        raise CckdError(f"A kit is a gzipped tar archive. Name it {out.with_suffix('.tar.gz')}.")
    if (out.exists() or out.is_symlink()) and not _is_kit(out):
        raise CckdError(f"{out} exists and is not a cckd kit. Give --out the name of a new file, such as kit.tar.gz.")


def _is_kit(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with tarfile.open(path, "r:gz") as archive:
            first = archive.next()
            file = archive.extractfile(first) if first and PurePosixPath(first.name).name == _INDEX else None
            return file is not None and "cckd_kit" in msgspec.json.decode(file.read(1 << 16), type=dict)
    except OSError, EOFError, zlib.error, tarfile.TarError, msgspec.DecodeError:
        return False


def plain_name(name: str) -> str:
    """Make a name that any file system takes, and that a shell needs no quotes for."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def _folder_name(out: Path) -> str:
    """Name the folder that the archive unpacks to. It must not be the archive's own name."""
    stem = plain_name(re.sub(r"\.(tar\.gz|tgz|tar|gz)$", "", out.name)).lstrip(".-") or "kit"
    return f"{stem}-unpacked" if stem == out.name else stem


def _write_archive(out: Path, folder: str, contents: Contents) -> None:
    """Write plain files only, with no owner: links are followed, since their targets are not on the board."""
    # Models, wheels and JPEGs barely shrink, so a higher level would only take longer.
    with (
        atomic_path(out) as partial,
        partial.open("wb") as file,
        tarfile.open(out.name, "w:gz", file, compresslevel=3) as archive,
    ):
        for name, content in contents.items():
            payload = content.encode() if isinstance(content, str) else content.read_bytes()
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mtime = len(payload), int(time.time())
            archive.addfile(member, io.BytesIO(payload))
