"""Real engines with no GPU: TensorRT for RTX has TensorRT's parser and builder, and can target a named GPU."""

import warnings
from pathlib import Path

import pytest

from cckd.runtime.backends.tensorrt.builder import Settings, build_engine


def build_with_rtx(onnx_path, precision) -> bytes:
    """Build an engine for an Ampere GPU with cckd's builder. Raises CckdError if TensorRT refuses the graph.

    The calling test is skipped where tensorrt-rtx is not installed.
    """
    trt = pytest.importorskip("tensorrt_rtx")

    def target_ampere(config):
        config.num_compute_capabilities = 1
        assert config.set_compute_capability(trt.ComputeCapability.SM86, 0)

    settings = Settings(precision, workspace_mb=1024, dla_core=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Timing cache operations are no-ops", DeprecationWarning)
        return build_engine(trt, Path(onnx_path), settings, configure=target_ampere).plan
