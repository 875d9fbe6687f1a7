"""Every candidate's latency and size, before any training: timed here, or on a board through a probe kit."""

import logging
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from ...export.kit import pack_probes, probe_target
from ...export.plan import plan_export
from ...export.probes import write_index, write_probes
from ...export.settings import Export
from ...profiles import Profile
from ...runtime import probing
from ...runtime.board import resolve_profile
from ...runtime.errors import CckdError
from ...runtime.files import StrPath, fingerprint, read_json
from ...runtime.machine import cpu_name
from ...runtime.probing import Probe, Probes
from ..preparation import Job
from .budget import Budget
from .space import small_cuts
from .trial import Trial

log = logging.getLogger(__name__)

# How many of its profile's variants a board times. Each costs a conversion, and perhaps an engine, a candidate.
_KIT_VARIANTS = 2
# Under a limit on size, a variant whose file is larger than the smallest by this factor is not worth its speed.
_BULKY = 1.15


def board_elsewhere(settings: Export) -> Profile | None:
    """Return the profile that the search is for, unless it is this machine's."""
    profile = resolve_profile(settings.profile or None)
    if profile.name == resolve_profile(None).name:
        return None
    probe_target(settings.profile)
    return profile


def read_times(path: StrPath) -> Probes:
    """Read what a probe kit wrote on the board."""
    advice = "--probes takes the probe-times.json that a probe kit writes."
    times = read_json(path, Probes, probing.FORMAT, advice)
    if not times.device or not any(each.latency_ms for each in times.files):
        raise CckdError(f"{path} holds no times. {advice}")
    return times


class Prober:
    """Writes and times the candidates cut from `students`."""

    def __init__(self, job: Job, budget: Budget, students: Sequence[str], sizes: Sequence[int]) -> None:
        self._job, self._budget, self._sizes = job, budget, sizes
        self._families = [small_cuts(student, budget.max_size_mb) for student in students]
        self._plan = plan_export(job.config.export)
        self._profile = self._plan.profile or resolve_profile(None)
        exported = {f"{backend}/{each}" for backend, wanted in self._plan.precisions.items() for each in wanted}
        self._variants = [name for name in self._profile.variants if name in exported]
        if not self._variants:
            raise CckdError(f"{self._profile.name} runs none of {', '.join(sorted(exported))}. Name a --profile.")
        shape = len(job.scenes.classes), self._channels
        self._key = fingerprint(self._families, sizes, self._variants, self._profile, budget.max_latency_ms, shape)

    @property
    def _channels(self) -> int:
        scenes = self._job.scenes
        return scenes.read(scenes.train[:1], self._job.config.student.image_size).shape[3]

    def time_here(self) -> Probes:
        """Race the variants on a small cut of each network, then time all its cuts in the variant that won."""
        winners = [self._race(family[-2:][0]) for family in self._families]
        variants = {arch: [winner] for family, winner in zip(self._families, winners, strict=True) for arch in family}
        with self._written(variants, self._sizes, self._budget.max_latency_ms) as folder:
            return probing.probe(folder, self._profile)

    def write_kit(self) -> str:
        """Write the kit that times the candidates on the board, and return what the user is to do with it."""
        variants = {arch: self._variants[:_KIT_VARIANTS] for family in self._families for arch in family}
        with self._written(variants, self._sizes, self._budget.max_latency_ms) as folder:
            kit = pack_probes(folder, self._job.config.export.profile, self._job.folder.probe_kit)
        return (
            f"The search needs times from the {self._profile.name} itself. Copy {shlex.quote(str(kit.path))} "
            f"({kit.path.stat().st_size / 1e6:,.0f} MB) to it, and there run:\n  {kit.command}\n"
            "Then repeat this command with: --probes probe-times.json"
        )

    def check_times(self, times: Probes, path: StrPath) -> Probes:
        """Return a board's times, if they are those of this search's kit."""
        if times.key != self._key:
            raise CckdError(
                f"{path} comes from the kit of another search: its candidates, profile or latency limit differ. "
                "Leave out --probes to write a new kit."
            )
        if times.device and times.device.cpu == cpu_name():
            log.warning("%s was timed on this machine's kind of processor. Is that a %s?", path, self._profile.name)
        return times

    def _race(self, arch: str) -> str:
        if len(self._variants) == 1:
            return self._variants[0]
        with self._written({arch: self._variants}, [self._sizes[len(self._sizes) // 2]], None) as folder:
            timed = _trials(probing.probe(folder, self._profile).files)
        log.info("%s: %s", timed[0].name, ", ".join(f"{each.variant} {each.latency_ms:.2f} ms" for each in timed))
        if self._budget.max_size_mb:
            timed = [each for each in timed if each.bytes <= _BULKY * min(other.bytes for other in timed)]
        return min(timed, key=lambda each: each.latency_ms).variant

    @contextmanager
    def _written(
        self, variants: Mapping[str, Sequence[str]], sizes: Sequence[int], max_latency_ms: float | None
    ) -> Iterator[Path]:
        """Yield a folder of probes, with each architecture in its variants."""
        scenes, folder = self._job.scenes, self._job.folder.path / ".probes"
        shutil.rmtree(folder, ignore_errors=True)
        try:
            files = []
            for arch in tqdm(variants, "Converting candidates", leave=False, disable=None):
                files += write_probes(
                    folder, arch, sizes, variants[arch], self._plan, len(scenes.classes), scenes.bands
                )
            write_index(folder, files, self._channels, max_latency_ms, self._key)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def timed_trials(times: Probes, budget: Budget) -> list[Trial]:
    """Make a trial of each architecture and size, in its fastest variant within the budget, or else its nearest."""
    variants: dict[str, list[Trial]] = {}
    for trial in _trials(times.files):
        variants.setdefault(trial.name, []).append(trial)
    return [min(same, key=lambda each: (max(budget.usage(each), 1), each.latency_ms)) for same in variants.values()]


def _trials(files: Sequence[Probe]) -> list[Trial]:
    return [
        Trial(
            arch=each.arch,
            image_size=each.image_size,
            backend=each.backend,
            precision=each.precision,
            latency_ms=each.latency_ms,
            bytes=each.bytes,
        )
        for each in files
        if each.latency_ms
    ]
