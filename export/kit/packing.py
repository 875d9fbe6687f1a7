"""Packing a bundle, or the probes of a search, for a board."""

import shlex
import tempfile
from pathlib import Path

import msgspec

from ...profiles import profile_names
from ...runtime import probing
from ...runtime.board import resolve_profile
from ...runtime.bundle import Bundle
from ...runtime.errors import CckdError
from ...runtime.files import StrPath, read_json, write_json
from ...runtime.manifest import MANIFEST_NAME
from .archive import FORMAT, Contents, Kit, KitIndex, check_replaceable, write_kit
from .contents import BENCHMARK_SCRIPT, DATA, PROBE_README, README, images, program, trtexec_script
from .target import Target, resolve_target
from .variants import board_manifest

_OWN_PROFILE = "profile.toml"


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
    check_replaceable(out)
    source, board = Bundle(bundle), resolve_profile(profile)
    target = resolve_target(board, jetpack, python, machine)
    if not target.runs_cckd and (wheels or python):
        raise CckdError("cckd does not run on JetPack 4, so its kit takes neither --wheels nor --python.")
    manifest = board_manifest(source, board, target, shlex.quote(str(profile)))
    index = _index(profile, target, [variant.name for variant in manifest.variants], wheels)
    index = msgspec.structs.replace(index, data=None if data is None else DATA)

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        write_json(scratch / MANIFEST_NAME, manifest)
        contents: Contents = {f"bundle/{MANIFEST_NAME}": scratch / MANIFEST_NAME}
        for variant in manifest.variants:
            source.verify(variant)
            contents |= {f"bundle/{name}": source.folder / name for name in variant.sha256}
        if data is not None:
            contents |= images(data, manifest, scratch)
        if target.runs_cckd:
            contents["README.txt"] = README.format(profile=index.profile, data="" if index.data else " --data DIR")
            contents["scripts/benchmark_device.py"] = BENCHMARK_SCRIPT
            contents |= program(index, target, scratch, rasters=manifest.preprocess.bands != "RGB")
        else:
            contents |= trtexec_script(manifest, board)
        return write_kit(out, index, target, profile, contents)


def probe_target(profile: StrPath) -> Target:
    """Return the system that a board's probe kit is for. Raises CckdError if cckd cannot run there."""
    target = resolve_target(resolve_profile(profile), None, None, "aarch64")
    if not target.runs_cckd:
        raise CckdError(f"cckd does not run on JetPack 4, so it cannot time candidates on {profile}.")
    return target


def pack_probes(folder: Path, profile: StrPath, out: Path) -> Kit:
    """Write a kit that times the probes in `folder` on a board."""
    check_replaceable(out)
    target, probes = probe_target(profile), read_json(folder / probing.INDEX_NAME, probing.Probes, probing.FORMAT)
    variants = list(dict.fromkeys(f"{each.backend}/{each.precision}" for each in probes.files))
    index = msgspec.structs.replace(_index(profile, target, variants, wheels=False), probes=True)
    contents: Contents = {"README.txt": PROBE_README.format(profile=index.profile)}
    contents |= {f"probes/{path.relative_to(folder).as_posix()}": path for path in folder.rglob("*") if path.is_file()}
    return write_kit(out, index, target, profile, contents | program(index, target, folder))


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
