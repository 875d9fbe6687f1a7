"""A kit: one archive with all that a board needs to run, measure and check a bundle."""

from __future__ import annotations

import io
import logging
import re
import shlex
import tarfile
import tempfile
import time
import zlib
from pathlib import Path, PurePosixPath

import msgspec

from .. import profiles, runtime
from ..profiles import Profile, profile_names, trtexec_command
from ..runtime import probing
from ..runtime.board import resolve_profile
from ..runtime.bundle import Bundle, ranked
from ..runtime.dataset import Sample, class_indices, held_out, read_dataset, write_dataset
from ..runtime.errors import CckdError, listing
from ..runtime.files import StrPath, atomic_path, read_json, write_json
from ..runtime.manifest import MANIFEST_NAME, Choice, Manifest, Variant
from . import kit_launcher
from .kit_target import Target, download_wheels, requirements, resolve_target

log = logging.getLogger(__name__)

FORMAT = 1
_INDEX = "kit.json"
_DATA = "data/test.csv"
_OWN_PROFILE = "profile.toml"
# Its limits are those of JetPack 4 on any board.
_JETPACK_4_PROFILE = "jetson-nano"

_BENCHMARK_SCRIPT = '''\
"""Benchmark the kit's bundle on this board. It takes the options of `cckd benchmark`."""

import runpy
import sys
from pathlib import Path

sys.argv.insert(1, "benchmark")
runpy.run_path(str(Path(__file__).resolve().parents[1] / "run.py"), run_name="__main__")
'''
_README = """\
A cckd kit for {profile}. It needs Python 3.8 or later.

python3 run.py                  measure every variant
python3 run.py predict PATH...  label images
python3 run.py check{data:<12}fail if a variant has lost accuracy
python3 run.py doctor           show what this board has and lacks
"""
_PROBE_README = """\
The candidates of `cckd fit`, untrained, for {profile}. It needs Python 3.8 or later.

python3 run.py    time them, and write probe-times.json for `cckd fit --probes`
"""
_TRTEXEC_README = """\
A cckd kit for {profile} on JetPack 4, whose Python is too old for cckd.

sh run.sh    build and time an engine for each graph with trtexec

A graph takes pixel values from 0 to 255 as float32, 1 x {channels} x {size} x {size}, and gives one logit a class.
bundle/manifest.json has the class names, the bands with any scaling, and the resize rule.
"""

#: A kit's files by their path inside it: a file to copy, or text.
type _Contents = dict[str, Path | str]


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


def pack(
    bundle: StrPath,
    profile: StrPath,
    out: StrPath,
    *,
    jetpack: int | None = None,
    python: str | None = None,
    machine: str = "aarch64",
    data: StrPath | None = None,
    wheels: bool = False,
) -> Kit:
    """Write a gzipped tar archive that runs a bundle on a board, with no torch and no checkout.

    Args:
        bundle: A bundle, or the run folder that holds it.
        profile: The board's profile, by name or as a file. It selects the variants.
        out: The archive. An earlier kit there is replaced; anything else is an error.
        jetpack: The board's major JetPack version; by default the profile's first. 4 gets graphs for trtexec.
        python, machine: What the wheels are for. By default the Python is the JetPack's, or else 3.11.
        data: Labelled images, whose held-out part is included.
        wheels: Include the libraries, for a board with no network.

    Raises:
        CckdError: The bundle is damaged or does not suit the board, or the data or wheels cannot be had.
    """
    out = Path(out)
    _refuse_to_overwrite(out)
    source, board = Bundle(bundle), resolve_profile(profile)
    target = resolve_target(board, jetpack, python, machine)
    if not target.runs_cckd and (wheels or python):
        raise CckdError("cckd does not run on JetPack 4, so its kit takes neither --wheels nor --python.")
    manifest = _cut(source, board, target, shlex.quote(str(profile)))
    index = _index(profile, target, [variant.name for variant in manifest.variants], wheels)
    index = msgspec.structs.replace(index, data=None if data is None else _DATA)

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        write_json(scratch / MANIFEST_NAME, manifest)
        contents: _Contents = {f"bundle/{MANIFEST_NAME}": scratch / MANIFEST_NAME}
        for variant in manifest.variants:
            source.verify(variant)
            contents |= {f"bundle/{name}": source.folder / name for name in variant.sha256}
        if data is not None:
            contents |= _images(data, manifest, scratch)
        if target.runs_cckd:
            contents["README.txt"] = _README.format(profile=index.profile, data="" if index.data else " --data DIR")
            contents["scripts/benchmark_device.py"] = _BENCHMARK_SCRIPT
            contents |= _program(index, target, scratch, rasters=manifest.preprocess.bands != "RGB")
        else:
            contents |= _trtexec(manifest, board)
        return _finish(out, index, target, profile, contents)


def probe_target(profile: StrPath) -> Target:
    """Return the system that a board's probe kit is for. Raises CckdError if cckd cannot run there."""
    target = resolve_target(resolve_profile(profile), None, None, "aarch64")
    if not target.runs_cckd:
        raise CckdError(f"cckd does not run on JetPack 4, so it cannot time candidates on {profile}.")
    return target


def pack_probes(folder: Path, profile: StrPath, out: Path) -> Kit:
    """Write a kit that times the probes in `folder` on a board."""
    _refuse_to_overwrite(out)
    target, probes = probe_target(profile), read_json(folder / probing.INDEX_NAME, probing.Probes, probing.FORMAT)
    variants = list(dict.fromkeys(f"{each.backend}/{each.precision}" for each in probes.files))
    index = msgspec.structs.replace(_index(profile, target, variants, wheels=False), probes=True)
    contents: _Contents = {"README.txt": _PROBE_README.format(profile=index.profile)}
    contents |= {f"probes/{path.relative_to(folder).as_posix()}": path for path in folder.rglob("*") if path.is_file()}
    return _finish(out, index, target, profile, contents | _program(index, target, folder))


def _index(profile: StrPath, target: Target, variants: list[str], wheels: bool) -> KitIndex:
    return KitIndex(
        cckd_kit=FORMAT,
        profile=resolve_profile(profile).name,
        profile_file=None if profile in profile_names() else _OWN_PROFILE,
        data=None,
        jetpack=target.jetpack,
        python=target.python,
        machine=target.machine,
        wheels=wheels,
        variants=variants,
    )


def _finish(out: Path, index: KitIndex, target: Target, profile: StrPath, contents: _Contents) -> Kit:
    """Write the archive, with the index first, where `_is_kit` looks for it."""
    head: _Contents = {_INDEX: msgspec.json.format(msgspec.json.encode(index)).decode() + "\n"}
    if index.profile_file:
        head[index.profile_file] = Path(profile)
    folder = _folder_name(out)
    _write_archive(out, folder, head | contents)
    start = "python3 run.py" if target.runs_cckd else "sh run.sh"
    return Kit(path=out, index=index, command=f"tar xf {shlex.quote(out.name)} && cd {folder} && {start}")


def _refuse_to_overwrite(out: Path) -> None:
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


def _cut(bundle: Bundle, profile: Profile, target: Target, profile_argument: str) -> Manifest:
    """Return the manifest with only the board's variants, and the best of those as its default."""
    manifest = bundle.manifest
    held = {variant.name: variant for variant in manifest.variants}
    limits, wanted = profile, profile.variants
    if not target.runs_cckd:
        limits = resolve_profile(profile_argument := _JETPACK_4_PROFILE)
        wanted = [name for name in wanted if name in limits.variants and name.startswith("tensorrt/")]
    fix = f"cckd export RUN --profile {profile_argument}"

    kept = [held[name] for name in wanted if name in held]
    if not kept:
        raise CckdError(
            f"{bundle.folder} holds {', '.join(held)}, and {profile.name} runs {', '.join(wanted)}. Run: {fix}"
        )
    sound = ranked(kept, profile, manifest.timed_on)
    if not sound:
        names = ", ".join(variant.name for variant in kept)
        raise CckdError(f"Every variant for {profile.name} is over the accuracy budget ({names}). Run: {fix}")
    if absent := [name for name in wanted if name not in held]:
        log.warning(
            "The bundle has no %s, which %s could run. To make a bundle for it: %s --out BUNDLE",
            *(", ".join(absent), profile.name, fix),
        )

    # The gate on the board needs an FP32 to compare with.
    if target.runs_cckd and "onnxruntime/fp32" in held and all(variant.precision != "fp32" for variant in kept):
        kept.append(held["onnxruntime/fp32"])
    if problems := [problem for variant in kept for problem in _misfits(variant, limits)]:
        raise CckdError(f"{listing(f'{profile.name} cannot take these graphs', problems)}\nRun: {fix}")
    return msgspec.structs.replace(manifest, variants=kept, default=Choice(sound[0].backend, sound[0].precision))


def _misfits(variant: Variant, limits: Profile) -> list[str]:
    problems = [
        f"{variant.file} has {what} {found}, and the most is {most}"
        for what, found, most in (
            ("opset", variant.opset, limits.opset),
            ("IR version", variant.ir_version, limits.ir_version),
        )
        if found is not None and found > most
    ]
    if variant.backend == "tensorrt" and variant.input_dtype not in (None, "float32", limits.tensorrt_input):
        problems.append(f"{variant.file} has {variant.input_dtype} input, and {limits.tensorrt_input} is needed")
    return problems


def _images(data: StrPath, manifest: Manifest, scratch: Path) -> _Contents:
    """Lay out the held-out images under plain names. The labels are in the list, so no name needs to carry one."""
    samples = held_out(read_dataset(data))
    class_indices(samples, manifest.classes)
    contents: _Contents = {_DATA: scratch / "test.csv"}
    listed = []
    for number, sample in enumerate(samples):
        name = f"images/{number:05}-{_plain(Path(sample.path).name)[-100:]}"
        contents[f"data/{name}"] = Path(sample.path)
        listed.append(Sample(name, sample.label, "test"))
    write_dataset(scratch / "test.csv", listed)
    return contents


def _program(index: KitIndex, target: Target, scratch: Path, rasters: bool = False) -> _Contents:
    """Gather the board's code from wherever cckd is installed, with its launcher and libraries."""
    lines = requirements((name.partition("/")[0] for name in index.variants), rasters)
    contents: _Contents = {
        "run.py": Path(kit_launcher.__file__),
        "requirements.txt": "\n".join(lines) + "\n",
    }
    for name, package in (("profiles", profiles), ("runtime", runtime)):
        folder = Path(package.__path__[0])
        files = sorted(path for pattern in ("*.py", "*.toml") for path in folder.rglob(pattern))
        contents |= {f"cckd/{name}/{path.relative_to(folder).as_posix()}": path for path in files}
    if index.wheels:
        log.info("Fetching wheels for Python %s on %s", target.python, target.machine)
        contents |= {f"wheels/{path.name}": path for path in download_wheels(lines, target, scratch / "wheels")}
    return contents


def _trtexec(manifest: Manifest, profile: Profile) -> _Contents:
    size, channels = manifest.preprocess.size, manifest.preprocess.channels
    script = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")/bundle"']
    for variant in manifest.variants:
        words = shlex.split(trtexec_command(size, variant.precision, channels))
        script.append(shlex.join(f"--onnx={variant.file}" if word.startswith("--onnx=") else word for word in words))
    readme = _TRTEXEC_README.format(profile=profile.name, size=size, channels=channels)
    return {"README.txt": readme, "run.sh": "\n".join(script) + "\n"}


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def _folder_name(out: Path) -> str:
    """Name the folder that the archive unpacks to. It must not be the archive's own name."""
    stem = _plain(re.sub(r"\.(tar\.gz|tgz|tar|gz)$", "", out.name)).lstrip(".-") or "kit"
    return f"{stem}-unpacked" if stem == out.name else stem


def _write_archive(out: Path, folder: str, contents: _Contents) -> None:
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
