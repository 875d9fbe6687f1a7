"""3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), which takes a quarter of the products (Lavin and Gray, 2016).

PyTorch multiplies them out in full on a CPU. Here each step is a matrix product, and so is each step back.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

# With infinity, these are the points at which a tile is evaluated. They keep the error near 2e-6 of the result.
_POINTS = (0, 1, -1, 2, -0.5)
_TILE, _SPAN = 4, 6


class Winograd(TorchFunctionMode):
    """Within this context, `convolve` replaces each fp32 convolution that it makes faster."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        # As `nn.Conv2d` calls it: the stride, padding, dilation and groups come last.
        if func is torch.conv2d and args[3:] == ((1, 1), (1, 1), (1, 1), 1) and _pays(*args[:2]):
            return convolve(*args[:3])
        return func(*args, **kwargs or {})


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `conv2d(maps, weight, bias, padding=1)` for square fp32 maps and a 3 x 3 kernel, channels-last."""
    count, channels, side, _ = maps.shape
    spread, gather, widen = _matrices(side)
    rows = _each(spread, maps.permute(0, 2, 3, 1).reshape(count, side, -1)).view(count, _SPAN, -1, side, channels)
    tiles = _each(spread, rows.permute(1, 3, 0, 2, 4).reshape(_SPAN, side, -1)).view(_SPAN**2, -1, channels)
    kernels = (widen @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(_SPAN**2, -1, channels)
    products = _Products.apply(tiles, kernels).view(_SPAN, len(spread), -1)
    rows = _each(gather, products).view(_SPAN, side, count, -1, len(weight))
    result = _each(gather, rows.permute(2, 0, 3, 1, 4).reshape(count, len(spread), -1)).view(count, side, side, -1)
    return (result if bias is None else result + bias).permute(0, 3, 1, 2)


class _Products(torch.autograd.Function):
    """`tiles @ kernels.mT`. Autograd's own gradient of the kernels would come transposed, and take a slow copy."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, kernels)
        return tiles @ kernels.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        tiles, kernels = ctx.saved_tensors
        of_tiles, of_kernels = ctx.needs_input_grad
        return gradient @ kernels if of_tiles else None, gradient.mT @ tiles if of_kernels else None


def _pays(maps: Tensor, weight: Tensor) -> bool:
    """Compare the products per pixel. The transforms are slower than their counts, by factors measured with AVX2."""
    if weight.shape[2:] != (3, 3) or maps.ndim != 4 or maps.shape[2] != maps.shape[3] or maps.dtype != torch.float32:
        return False
    count, channels, side, _ = maps.shape
    pairs, growth = channels * len(weight), len(_matrices(side)[0]) / side
    on_maps = 1.5 * side * (growth + growth**2) * (channels + len(weight))
    on_kernels = 48 * _SPAN**2 * pairs / (count * side**2)
    # PyTorch's forward pass is nearer to the processor's peak than its backward pass, and so is harder to beat.
    share = 0.65 if torch.is_grad_enabled() and weight.requires_grad else 0.5
    return growth**2 * pairs + on_maps + on_kernels < share * 9 * pairs


def _each(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


@cache
def _matrices(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the transforms: of a padded line into its overlapping tiles, of their products back, and of a kernel."""
    tiles = -(-side // _TILE)
    spread, gather = np.zeros((_SPAN, tiles, _TILE * tiles + 2)), np.zeros((_TILE * tiles, _SPAN, tiles))
    for tile, start in enumerate(range(0, side, _TILE)):
        spread[:, tile, start : start + _SPAN] = np.linalg.inv(_powers(_SPAN)).T
        gather[start : start + _TILE, :, tile] = _powers(_TILE).T
    return (
        torch.tensor(spread.reshape(_SPAN * tiles, -1)[:, 1 : side + 1], dtype=torch.float32),
        torch.tensor(gather.reshape(-1, _SPAN * tiles)[:side], dtype=torch.float32),
        torch.tensor(np.kron(_powers(3), _powers(3)), dtype=torch.float32),
    )


def _powers(terms: int) -> NDArray[np.float64]:
    """Return the matrix that evaluates a polynomial of this many terms at each point."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])
