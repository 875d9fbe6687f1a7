"""From an ONNX graph to a serialized engine, on TensorRT 8.5 to 11."""

from __future__ import annotations

import re
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, NamedTuple

from ....profiles import Profile
from ...errors import CckdError, UnavailableError, listing
from .library import failure, logger_of

_MAX_BATCH = 8


class Settings(NamedTuple):
    """The choices that shape an engine."""

    precision: str
    workspace_mb: int
    #: None runs on the GPU alone.
    dla_core: int | None

    @classmethod
    def of(cls, precision: str, profile: Profile) -> Settings:
        """Take a variant's settings from a profile. Only FP16 goes to the DLA."""
        return cls(precision, profile.workspace_mb, profile.dla_core if precision == "fp16" else None)

    @property
    def max_batch(self) -> int:
        """The largest batch that a graph of dynamic batch size is built for. The DLA takes one size only."""
        return _MAX_BATCH if self.dla_core is None else 1


class Built(NamedTuple):
    """A serialized engine, and the timing cache as its build left it."""

    plan: bytes
    timings: bytes


def check_dla(trt: ModuleType, core: int) -> None:
    """Raise UnavailableError unless this TensorRT and this board can use that DLA core."""
    fix = "Remove dla_core from the profile to use the GPU."
    # The releases without DLA support keep its API, so only the version tells.
    version = tuple(int(part) for part in re.findall(r"\d+", trt.__version__)[:3])
    if (10, 8) <= version < (11, 4, 1):
        raise UnavailableError(
            f"TensorRT {trt.__version__} cannot use the DLA: that takes 10.7 or earlier, or 11.4.1 or later. {fix}"
        )
    count = trt.Runtime(logger_of(trt)).num_DLA_cores
    if not 0 <= core < count:
        raise UnavailableError(f"The profile asks for DLA core {core}, and this machine has {count} DLA cores. {fix}")


def build_engine(
    trt: ModuleType,
    graph: Path,
    settings: Settings,
    timings: bytes = b"",
    configure: Callable[[Any], None] | None = None,
) -> Built:
    """Build an engine that is tuned for batch 1.

    Args:
        trt: The `tensorrt` module, or one with its API.
        graph: An ONNX file with one input, of which only the batch size may be dynamic.
        settings: The graph's precision, and the profile's choices.
        timings: The timing cache of an earlier build. One that TensorRT refuses is dropped.
        configure: Called with the IBuilderConfig just before the build.

    Raises:
        CckdError: TensorRT refuses the graph or cannot build it.
    """
    logger = logger_of(trt)
    logger.errors.clear()
    builder = trt.Builder(logger)
    kinds = trt.NetworkDefinitionCreationFlag
    # Where it can, the graph's own types set the precision. 8.x has no such mode, and 10.x has none for the DLA.
    weakly_typed = hasattr(trt.BuilderFlag, "FP16") and (
        settings.dla_core is not None or not hasattr(kinds, "STRONGLY_TYPED")
    )
    kind = getattr(kinds, "EXPLICIT_BATCH" if weakly_typed else "STRONGLY_TYPED", None)
    network = builder.create_network(0 if kind is None else 1 << int(kind))
    parser = trt.OnnxParser(network, logger)  # It owns the weights, so it must outlive the build.
    if not parser.parse(graph.read_bytes()):
        errors = [parser.get_error(index) for index in range(parser.num_errors)]
        # On 8.x an error has only the node's position in the graph; its name goes to the logger.
        logged = [] if errors and hasattr(errors[0], "node_name") else logger.errors
        raise listing(f"TensorRT {trt.__version__} cannot read {graph}", [*map(_describe, errors), *logged])

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, settings.workspace_mb << 20)
    # TF32 is on by default, and rounds FP32 operands to 10 bits of mantissa.
    config.clear_flag(trt.BuilderFlag.TF32)
    if weakly_typed and settings.precision != "fp32":
        config.set_flag(getattr(trt.BuilderFlag, settings.precision.upper()))
    if settings.dla_core is not None:
        config.default_device_type = trt.DeviceType.DLA
        config.DLA_core = settings.dla_core
        config.set_flag(trt.BuilderFlag.GPU_FALLBACK)

    name, (batch, *image) = _input_of(network, graph)
    if batch < 0:
        shapes = builder.create_optimization_profile()
        shapes.set_shape(name, (1, *image), (1, *image), (settings.max_batch, *image))
        config.add_optimization_profile(shapes)

    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
        logger.errors.clear()
    if configure:
        configure(config)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise failure(trt, f"cannot build {graph} with workspace_mb = {settings.workspace_mb}")
    return Built(bytes(plan), bytes(cache.serialize()))


def _input_of(network: Any, graph: Path) -> tuple[str, tuple[int, ...]]:
    shapes = [tuple(network.get_input(index).shape) for index in range(network.num_inputs)]
    if len(shapes) != 1 or len(shapes[0]) != 4 or min(shapes[0][1:]) < 1:
        raise CckdError(f"{graph} must take one batch of images of a fixed size, but its inputs have shapes {shapes}.")
    return network.get_input(0).name, shapes[0]


def _describe(error: Any) -> str:
    if error.node() < 0:
        return error.desc()
    name = f" '{error.node_name()}' ({error.node_operator()})" if hasattr(error, "node_name") else ""
    return f"node {error.node()}{name}: {error.desc()}"
