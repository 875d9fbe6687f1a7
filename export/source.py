"""The float model that is being exported."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import ModelProto
from torch import nn

from ..distill.network import predict_logits
from ..runtime.backends import open_backend
from ..runtime.backends.base import Logits
from ..runtime.board import resolve_profile
from ..runtime.preprocess import Pixels, Preprocess
from .calibration import Calibration
from .onnx_graph import observe_ranges, trace
from .ranges import Ranges


@dataclass(frozen=True)
class Source:
    """A classifier that takes N x C x H x W pixels from 0 to 255: a PyTorch module, or an ONNX graph."""

    arch: str
    classes: list[str]
    preprocess: Preprocess
    model: nn.Module | ModelProto
    #: Identifies the weights.
    sha256: str

    def logits(self, batches: Iterable[Pixels], scratch: Path) -> Logits:
        """Run the model as it came, in fp32."""
        if isinstance(self.model, nn.Module):
            return predict_logits(self.model, batches)
        path = scratch / "source.onnx"
        path.write_bytes(self.model.SerializeToString())
        with open_backend("onnxruntime", path, "fp32", resolve_profile(None)) as backend:
            return np.concatenate([backend.run(batch) for batch in batches])


@dataclass(frozen=True)
class FloatModel:
    """The source's model or a repaired form of it, with the conversions that several formats share."""

    model: nn.Module | ModelProto
    calibration: Calibration
    opset: int

    @cached_property
    def graph(self) -> ModelProto:
        """The ONNX graph. Copy it before changing it."""
        if isinstance(self.model, ModelProto):
            return self.model
        return trace(self.model, self.calibration.size, self.opset, self.calibration.channels)

    @cached_property
    def graph_ranges(self) -> Ranges:
        """The ranges of that graph's tensors."""
        return observe_ranges(self.graph, self.calibration)
