"""Rounding convolution weights so that each kernel's errors cancel (after SQuant, Guo et al., 2022)."""

import copy
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, numpy_helper


class Grid(NamedTuple):
    """How many steps a format's quantizer puts between 0 and the largest weight of an output channel."""

    levels: float = 127
    depthwise_levels: float = 127

    def round(self, weight: NDArray[np.float32]) -> NDArray[np.float32]:
        """Put O x I x H x W weights on the grid, so that the quantizer keeps their values.

        Neighbouring pixels are alike, so an error in a kernel's sum is most of what rounding does to the output. The
        weights nearest to half a step are rounded the other way, until that sum is right to within half a step.
        """
        levels = self.depthwise_levels if weight.shape[1] == 1 else self.levels
        step = np.maximum(np.abs(weight).max((1, 2, 3)), 1e-30)[:, None, None] / levels
        exact = weight.reshape(*weight.shape[:2], -1) / step
        # The largest weight sets the grid, so it stays as it is.
        rounded = np.where(np.abs(exact) > levels - 1e-3, exact, np.rint(exact))
        excess = np.rint((rounded - exact).sum(2, keepdims=True))
        turn = ((exact - rounded) * np.sign(excess)).argsort(2).argsort(2)
        rounded -= np.sign(excess) * (turn < np.abs(excess))
        return (rounded.clip(-levels, levels) * step).reshape(weight.shape)

    def round_graph(self, model: ModelProto, float_nodes: Collection[str]) -> ModelProto:
        """Return a copy with the weights of every convolution rounded, but for those that stay in float."""
        model = copy.deepcopy(model)
        weights = {tensor.name: tensor for tensor in model.graph.initializer if len(tensor.dims) == 4}
        for node in model.graph.node:
            if node.op_type == "Conv" and node.name not in float_nodes and (tensor := weights.get(node.input[1])):
                tensor.CopyFrom(numpy_helper.from_array(self.round(numpy_helper.to_array(tensor)), tensor.name))
        return model
