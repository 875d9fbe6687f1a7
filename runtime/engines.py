"""Building a bundle's TensorRT engines ahead of their first use."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..profiles import Profile
from .backends.tensorrt.builder import Settings
from .backends.tensorrt.engine import load_engine
from .board import resolve_profile
from .bundle import Bundle
from .files import StrPath


class Engine(NamedTuple):
    """An engine in the cache."""

    precision: str
    device: str
    path: Path
    #: False if it was there already.
    built: bool


def build(
    bundle: Bundle | StrPath,
    precision: str | None = None,
    *,
    profile: Profile | StrPath | None = None,
    force: bool = False,
) -> list[Engine]:
    """Build and cache a bundle's TensorRT engines for this machine, as `cckd build` does, and check that each loads.

    Args:
        bundle: A bundle, or the run folder that holds it. It is only read.
        precision: Build this variant alone. By default, every TensorRT variant is built.
        profile: A profile's name or file, for the workspace and the DLA core; by default the board is detected.
        force: Build even what is cached, and time every layer anew, as after a change of power mode.

    Raises:
        CckdError: The bundle is damaged or lacks the variant, a build failed, or the cache cannot be written.
        UnavailableError: This machine lacks TensorRT, CUDA, a GPU, or the profile's DLA core.
    """
    source = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
    board = resolve_profile(profile)
    graphs = {variant.precision: source.verify(variant) for variant in source.variants("tensorrt", precision)}
    engines = []
    for name, graph in graphs.items():
        engine = load_engine(graph, Settings.of(name, board), prepare=True, force=force)
        engine.runner.close()
        engines.append(Engine(name, engine.device, engine.path, engine.built))
    return engines
