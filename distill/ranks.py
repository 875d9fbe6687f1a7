"""The processes that `torchrun` starts. In a process that runs alone, each function here does the obvious thing."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor

# The others wait this long for the first rank, which fills the teacher's cache alone.
_PATIENCE = timedelta(hours=12)


@contextmanager
def joined() -> Iterator[None]:
    """Join the other ranks, if `torchrun` started this process, and take this rank's GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or not dist.is_torchelastic_launched() or dist.is_initialized():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE)
    if rank():
        logging.getLogger("cckd").setLevel(logging.ERROR)
    try:
        yield
    finally:
        dist.destroy_process_group()


def count() -> int:
    """Return the number of ranks."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """Return this process's number. Rank 0 alone writes files."""
    return dist.get_rank() if count() > 1 else 0


def wait() -> None:
    """Return once every rank has come here."""
    if count() > 1:
        dist.barrier()


@contextmanager
def first_rank_first() -> Iterator[None]:
    """Run a block on rank 0, and then on the others, which find what it wrote."""
    if rank():
        wait()
    yield
    if not rank():
        wait()


def gather(rows: Tensor) -> Tensor:
    """Join every rank's tensor, all of one shape, along the first axis. Gradients return to the rank of each row."""
    return _Gather.apply(rows.contiguous()) if count() > 1 else rows


def share(batch: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return this rank's part of a batch. If need be, images repeat until the parts are equal and above one."""
    return np.resize(batch, (count(), max(-(-len(batch) // count()), 2)))[rank()]


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(count())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Every rank computes the same loss from the joined rows, and DDP then averages over the ranks.
        return gradient.chunk(count())[rank()] * count()
