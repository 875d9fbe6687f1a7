"""Timing the untrained files with which `cckd fit` learns each candidate's latency, here or on a board."""

from __future__ import annotations

import logging
from functools import partial
from pathlib import Path
from typing import Dict, List, Optional

import msgspec
import numpy as np
from msgspec.structs import replace

from ..profiles import Profile
from .backends import open_backend
from .board import resolve_profile
from .device import describe_device
from .errors import CckdError
from .files import StrPath, read_json
from .results import Device
from .timing import percentiles, time_calls

log = logging.getLogger(__name__)

FORMAT = 1
INDEX_NAME = "probes.json"
_ROUNDS = 3
_SECONDS = 0.05
_LEAST_RUNS = 10


class Probe(msgspec.Struct, frozen=True, kw_only=True):
    """One architecture at one input size, as a file for one runtime."""

    arch: str
    image_size: int
    backend: str
    precision: str
    #: Relative to the index.
    file: str
    bytes: int
    #: The median at batch 1. None until it is timed, or if it was skipped or could not run.
    latency_ms: Optional[float] = None


class Probes(msgspec.Struct, frozen=True, kw_only=True):
    """The content of probes.json and, once timed, of the results."""

    format: int = FORMAT
    #: Tells whose probes these are.
    key: str
    channels: int
    #: Once a file is slower than this, its larger sizes are skipped.
    max_latency_ms: Optional[float]
    #: Each architecture's sizes rise.
    files: List[Probe]
    device: Optional[Device] = None


def probe(folder: StrPath, profile: Profile | StrPath | None = None) -> Probes:
    """Time the probes in a folder, as `cckd probe` does. Raises CckdError if none can run.

    Other work on the machine only ever adds time, so each file keeps its best median from several rounds.
    """
    probes, board = read_json(Path(folder, INDEX_NAME), Probes, FORMAT), resolve_profile(profile)
    best: Dict[str, float] = {}
    faults: Dict[str, str] = {}
    for turn in range(_ROUNDS):
        log.info("Timing %d files, round %d of %d", len(probes.files), turn + 1, _ROUNDS)
        too_slow = set()
        for each in probes.files:
            series = each.arch, each.backend, each.precision
            if series in too_slow or each.file in faults:
                continue
            try:
                latency_ms = _median_ms(Path(folder), each, probes.channels, board)
            except CckdError as error:
                if str(error) not in faults.values():
                    log.warning("Cannot time %s/%s: %s", each.backend, each.precision, error)
                faults[each.file] = str(error)
                continue
            best[each.file] = min(latency_ms, best.get(each.file, latency_ms))
            if probes.max_latency_ms and best[each.file] > probes.max_latency_ms:
                too_slow.add(series)
    if not best:
        raise CckdError(f"No probe in {folder} can run on this machine. `cckd doctor` tells what to install.")
    timed = [replace(each, latency_ms=best.get(each.file)) for each in probes.files]
    return replace(probes, files=timed, device=describe_device(board))


def _median_ms(folder: Path, file: Probe, channels: int, profile: Profile) -> float:
    image = np.random.default_rng(0).integers(0, 256, (1, file.image_size, file.image_size, channels), np.uint8)
    with open_backend(file.backend, folder / file.file, file.precision, profile) as model:
        return percentiles(time_calls(partial(model.run, image), _SECONDS, _LEAST_RUNS)).p50
