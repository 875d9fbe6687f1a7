"""Getting a graph's engine onto this machine's GPU: from the cache where that is safe, else by building it."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import NamedTuple

from ...errors import CckdError
from .builder import Settings, build_engine, check_dla
from .cache import EngineCache, Target
from .cuda import open_cuda
from .library import load_tensorrt
from .runner import EngineRefusedError, Runner

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    """A running engine, and where it came from."""

    runner: Runner
    version: str
    device: str
    path: Path
    #: False if it came from the cache.
    built: bool


def load_engine(graph: Path, settings: Settings, *, prepare: bool = False, force: bool = False) -> Loaded:
    """Load the engine of an ONNX graph, building and caching it if need be.

    Args:
        prepare: The aim is to fill the cache: replace a foreign engine, and fail if the new one cannot be saved.
        force: Build even if a sound engine is cached, and time every layer anew.

    Raises:
        UnavailableError: This machine lacks TensorRT, CUDA, a GPU, or the DLA core that the settings name.
        CckdError: The build failed, or the engine's place holds one for another version or GPU.
    """
    trt, cuda = load_tensorrt(), open_cuda()
    target = Target(trt.__version__, cuda.describe())
    device = target.gpu
    if settings.dla_core is not None:
        check_dla(trt, settings.dla_core)
        device = f"DLA {settings.dla_core}, falling back to {device}"
    cache = EngineCache(graph, settings, target)

    stored = None if force else cache.engine()
    if stored and stored.target == target:
        try:
            return Loaded(Runner(trt, cuda, stored.content, settings), target.tensorrt, device, cache.path, False)
        except EngineRefusedError as error:
            log.warning("%s will be replaced. %s", cache.path, error)
    elif stored and not prepare:
        raise CckdError(_foreign(str(cache.path), stored.target, target))
    elif not force:
        if not stored and os.path.exists(cache.path):
            log.warning("%s is damaged, and will be replaced.", cache.path)
        for other in cache.other_targets():
            log.warning(_foreign(f"A cached engine of {graph.name}", other, target))

    log.info("Building the %s engine of %s for %s. This takes minutes, once.", settings.precision, graph, target)
    built = build_engine(trt, graph, settings, b"" if force else cache.timings())
    try:
        cache.save(built)
    except OSError as error:
        problem = f"Cannot save the engine in {cache.path.parent} ({error}). Set CCKD_CACHE to a writable folder."
        if prepare:
            raise CckdError(problem) from error
        log.warning("%s Until then, each start builds it again.", problem)
    return Loaded(Runner(trt, cuda, built.plan, settings), target.tensorrt, device, cache.path, True)


def _foreign(engine: str, built_for: Target, present: Target) -> str:
    return (
        f"{engine} was built for {built_for}, and cannot run here, with {present}. "
        "`cckd build BUNDLE`, run on this board, makes one that can."
    )
