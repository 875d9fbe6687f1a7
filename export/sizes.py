"""The size table: parameters and multiply-accumulates, as fvcore counts them."""

from collections.abc import Sequence

import msgspec
import torch
from torch import nn

from ..distill.network import create_network
from ..runtime.errors import CckdError
from ..runtime.preprocess import MAX_SIZE
from ..runtime.table import number, table
from .quiet import quiet


class Size(msgspec.Struct, frozen=True, kw_only=True):
    """The cost of one network, for one image. Shares are percentages of the first network's, the teacher's."""

    arch: str
    parameters: int
    #: Multiply-accumulates. Papers that use fvcore print this count as FLOPs.
    macs: int
    #: Two for each multiply-accumulate.
    flops: int
    parameter_share: float
    mac_share: float
    #: The operators that fvcore has no rule for, and how often each occurs.
    uncounted: dict[str, int]


def count_macs(module: nn.Module, image_size: int, channels: int = 3) -> tuple[int, dict[str, int]]:
    """Return fvcore's count for one image in eval mode, and the operators that it left out."""
    with quiet():
        from fvcore.nn import FlopCountAnalysis

        analysis = FlopCountAnalysis(module.eval(), torch.zeros(1, channels, image_size, image_size))
        return int(analysis.total()), dict(analysis.unsupported_ops())


def size(archs: Sequence[str], classes: int = 21, image_size: int = 224) -> list[Size]:
    """Count timm architectures, taking the first as the teacher. Nothing is downloaded.

    The defaults are those of the paper's Table 4. Raises CckdError for an unknown name.
    """
    if classes < 1 or not 32 <= image_size <= MAX_SIZE:
        raise CckdError(f"Give at least one class, and an image size from 32 to {MAX_SIZE}.")
    rows: list[Size] = []
    for arch in [archs] if isinstance(archs, str) else archs:
        network = create_network(arch, classes, image_size)
        network.probe()
        parameters = sum(each.numel() for each in network.parameters())
        macs, uncounted = count_macs(network.body, image_size)
        rows.append(
            Size(
                arch=arch,
                parameters=parameters,
                macs=macs,
                flops=2 * macs,
                parameter_share=round(100 * parameters / (rows[0].parameters if rows else parameters), 2),
                mac_share=round(100 * macs / (rows[0].macs if rows else macs), 2),
                uncounted=uncounted,
            )
        )
    return rows


def format_sizes(rows: Sequence[Size]) -> str:
    """Lay out what `cckd size` prints."""
    cells = [
        [
            *(each.arch, number(each.parameters, 0), number(each.parameter_share)),
            *(number(each.macs / 1e9, 3), number(each.mac_share), number(each.flops / 1e9, 3)),
        ]
        for each in rows
    ]
    uncounted = ", ".join(sorted({name.removeprefix("aten::") for each in rows for name in each.uncounted}))
    return (
        f"{table(('Model', 'Parameters', 'Share %', 'GMACs', 'Share %', 'GFLOPs'), cells)}\n"
        f"For one image. Shares are of {rows[0].arch}. MACs are fvcore's count; a MAC is two FLOPs.\n"
        f"Not counted: {uncounted or 'nothing'}."
    )
