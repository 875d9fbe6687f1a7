"""A bundle on disk: its manifest, its files, and which variant to use."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterable

from ..profiles import PRECISIONS, Profile
from .backends import BACKENDS, Backend, backend_class, open_backend
from .errors import CckdError, UnavailableError, unknown
from .files import StrPath, read_json, sha256_file
from .manifest import FORMAT, MANIFEST_NAME, Manifest, Variant

# ONNX names a file of external weights under the key "location", after its length, which protobuf lets end in a 0.
# TensorRT would look for that file in the working folder, and an older ONNX Runtime anywhere.
_EXTERNAL_DATA = re.compile(rb"location(?<=[\x08\x00]location)")


def ranked(variants: Iterable[Variant], profile: Profile, timed_on: str) -> list[Variant]:
    """Return the variants that are within the accuracy budget, the fastest on this profile's board first.

    Export's timings rank them on the kind of machine that made them, and the profile's order does elsewhere.
    A preferred variant leads on any board that runs it.
    """
    places = {name: place for place, name in enumerate(profile.variants)}
    sound = [each for each in variants if each.within_budget or each.preferred]
    sound.sort(key=lambda each: places.get(each.name, len(places)))
    if profile.name == timed_on and all(each.latency_ms for each in sound if each.name in places):
        sound.sort(key=lambda each: each.latency_ms.p50 if each.latency_ms else float("inf"))
    return sorted(sound, key=lambda each: not (each.preferred and each.name in places))


class Bundle:
    """A folder with manifest.json and the model files. A run folder stands for the bundle inside it."""

    def __init__(self, path: StrPath) -> None:
        folder = Path(path)
        found = next((place for place in (folder, folder / "bundle") if (place / MANIFEST_NAME).is_file()), None)
        if found is None:
            raise CckdError(f"{path} is not a bundle: it has no {MANIFEST_NAME}. `cckd export` makes one.")
        self.folder = found
        self.manifest = read_json(found / MANIFEST_NAME, Manifest, FORMAT, "Copy or export the bundle again.")
        self._verified: set[str] = set()

    def files(self) -> list[Path]:
        """List the manifest and every file that it names."""
        names = (name for variant in self.manifest.variants for name in variant.sha256)
        return [self.folder / name for name in (MANIFEST_NAME, *names)]

    def variants(self, backend: str | None = None, precision: str | None = None) -> list[Variant]:
        """List the variants of this backend and precision; None matches all. It is an error if there are none."""
        every = self.manifest.variants
        if backend not in (None, *BACKENDS, *(each.backend for each in every)):
            raise unknown("backend", backend, BACKENDS)
        if precision is not None and precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        found = [each for each in every if backend in (None, each.backend) and precision in (None, each.precision)]
        if not found:
            wanted = " ".join(filter(None, (backend, precision)))
            raise CckdError(f"{self.folder} has no {wanted} variant. It holds {', '.join(v.name for v in every)}.")
        return found

    def choose(self, profile: Profile, backend: str | None = None, precision: str | None = None) -> Variant:
        """Return the fastest variant within the accuracy budget whose runtime is installed.

        A variant over budget is returned only when both its backend and its precision are named.
        """
        found = self.variants(backend, precision)
        if backend and precision:
            return found[0]
        sound = ranked(found, profile, self.manifest.timed_on)
        if not sound:
            names = ", ".join(variant.name for variant in found)
            raise CckdError(f"{names}: over the accuracy budget. To use one anyway, name its backend and precision.")
        # With no runtime installed, the first choice goes on to give its own advice on what to install.
        return next((v for v in sound if v.backend in BACKENDS and backend_class(v.backend).installed()), sound[0])

    def verify(self, variant: Variant) -> Path:
        """Check that a variant's files are inside the bundle and are what was exported. Return the one to open."""
        names = [variant.file, *variant.sha256]
        # OpenVINO reads this file whether or not the manifest lists it.
        if os.path.lexists(self.folder / (weights := os.path.splitext(variant.file)[0] + ".bin")):
            names.append(weights)
        for name in names:
            path = self.folder / name
            if name in self._verified:
                continue
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise CckdError(f"{self.folder / MANIFEST_NAME} names a file outside the bundle: {name}")
            if not path.is_file():
                raise CckdError(f"{path} is missing. Copy the whole bundle again.")
            if self.folder.resolve() not in path.resolve().parents:
                raise CckdError(f"{path} is a link that leads outside the bundle. Copy the bundle with cp -RL.")
            if sha256_file(path) != variant.sha256.get(name):
                raise CckdError(f"{path} is damaged or was changed: its SHA-256 is not the manifest's.")
            if name == variant.file and _EXTERNAL_DATA.search(path.read_bytes()):
                raise CckdError(f"{path} takes weights from another file, as no graph of cckd's does. Export it again.")
            self._verified.add(name)
        return self.folder / variant.file

    def open(self, variant: Variant, profile: Profile, threads: int | None = None) -> Backend:
        """Verify a variant and load it. Raises UnavailableError if this machine cannot run it."""
        path = self.verify(variant)
        if variant.backend not in BACKENDS:
            raise UnavailableError(f"This cckd has no backend '{variant.backend}'. Upgrade cckd.")
        return open_backend(variant.backend, path, variant.precision, profile, threads)
