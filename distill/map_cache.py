"""A teacher's maps of whole images, kept on disk and moved to fit each view."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.files import atomic_path
from .losses.maps import pooled
from .network import Outputs
from .rows import RowFile
from .scenes import Indices


class Tap(NamedTuple):
    """One of a teacher's maps, and the side at which it is used."""

    #: 0 stands for the map that enters the head.
    stride: int
    side: int
    before_relu: bool = False

    def take(self, outputs: Outputs) -> Tensor:
        """Return the map as it is cached: at up to twice its side, so that it can move by part of a position."""
        stages = outputs.stages | outputs.before_relu if self.before_relu else outputs.stages
        stage = stages[self.stride] if self.stride else outputs.features
        assert stage is not None
        return pooled(stage, min(stage.shape[2], 2 * self.side)).float()


def move(maps: Tensor, placements: Tensor, side: int) -> Tensor:
    """Resample N x C x H x W maps to side x side, where `Views.placements` puts them, mirrored at the edge."""
    fine = side if maps.shape[2] <= side else 2 * side
    grid = F.affine_grid(placements, [len(maps), 1, fine, fine], align_corners=False)
    return pooled(F.grid_sample(maps, grid, padding_mode="reflection", align_corners=False), side)


class MapCache:
    """One fp16 file in `folder` for each tap. `key` stands for the teacher and images; `sample` gives shapes."""

    def __init__(self, taps: Collection[Tap], sample: Outputs, folder: Path, key: str) -> None:
        self._shapes = {tap: tuple(tap.take(sample).shape[1:]) for tap in taps}
        self._paths = {tap: folder / f"{key}-{tap.stride}-{tap.side}-{tap.before_relu:d}.fp16" for tap in taps}
        self._files: dict[Tap, RowFile] = {}
        self.bytes_per_image = 2 * sum(map(math.prod, self._shapes.values()))

    def open(self, compute: Callable[[Collection[Tap]], Iterable[Mapping[Tap, Tensor]]]) -> None:
        """Open the files. Any that are missing are written first, from the batches that `compute` gives for them."""
        if missing := [tap for tap, path in self._paths.items() if not path.exists()]:
            with ExitStack() as stack:
                scratch = {tap: stack.enter_context(atomic_path(self._paths[tap])) for tap in missing}
                files = {tap: stack.enter_context(path.open("wb")) for tap, path in scratch.items()}
                for maps in compute(missing):
                    for tap, file in files.items():
                        limit = torch.finfo(torch.float16).max
                        file.write(maps[tap].clamp(-limit, limit).half().cpu().numpy().tobytes())
        self._files = {
            tap: RowFile(path.open("rb"), self._shapes[tap], np.float16) for tap, path in self._paths.items()
        }

    def read(self, positions: Indices, placements: Tensor) -> dict[Tap, Tensor]:
        """Return each tap's fp32 maps for views of the images at these positions, on the device of `placements`."""
        return {
            tap: move(torch.from_numpy(file[positions]).to(placements.device).float(), placements, tap.side)
            for tap, file in self._files.items()
        }

    def close(self) -> None:
        """Close the files."""
        for file in self._files.values():
            file.close()
