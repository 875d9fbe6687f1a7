"""The frozen teacher, as the trainer sees it: the targets for views of a batch, from a cache or computed live."""

import logging
import shutil
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..runtime.files import fingerprint
from ..runtime.preprocess import Pixels
from .device import Device
from .losses.base import Loss, Targets
from .losses.maps import is_map
from .map_cache import MapCache, Tap
from .network import Network, Outputs
from .scenes import Indices, Scenes
from .views import WAYS, Views, turn

log = logging.getLogger(__name__)

_BATCH = 16


class Teacher:
    """Answers for `scenes.train`. It is no module of the student's, so training never changes it or its mode."""

    def __init__(self, network: Network, losses: Mapping[str, Loss], device: Device, window: float = 1.0) -> None:
        self._network = device.place(network).eval().requires_grad_(False)
        self.losses = losses
        self._device = device
        self._cache: MapCache | None = None
        self._sample = self._network.probe()
        self._side = self._network.window(window)

    @property
    def live_sizes(self) -> tuple[int, int] | None:
        """The sides of the images and of their views that `targets` needs, or None once their maps are cached."""
        return None if self._cache else (self._network.preprocess.size, self._side)

    @torch.no_grad()
    def targets(self, positions: Indices, views: Views, pixels: Pixels) -> dict[str, Targets]:
        """Return each loss's fp32 targets for views of the images at these positions in `scenes.train`.

        Only a live teacher looks at `pixels`, which are those views by `live_sizes`.
        """
        if self._cache:
            maps = self._cache.read(positions, torch.from_numpy(views.placements()).to(self._device.torch_device))
            ends = self._network.head(maps[self._head_tap()])
            outputs = {
                name: Outputs(*ends, {tap.stride: maps[tap] for tap in _taps(loss)})
                for name, loss in self.losses.items()
            }
        else:
            outputs = dict.fromkeys(self.losses, self._run(pixels))
        return {
            name: {key: value.float() for key, value in loss.targets(outputs[name]).items()}
            for name, loss in self.losses.items()
        }

    def cache(self, scenes: Scenes, ways: int, folder: Path, limit_gb: float, key: str) -> None:
        """Keep the maps of each training image, averaged over `ways` orientations, unless they pass `limit_gb`.

        `key` identifies the teacher's weights. Files in `folder` for the same teacher, images and ways are reused.
        """
        if not is_map(self._sample.features):
            log.info("The teacher runs live: %s ends in no map that could be cached.", self._network.arch)
            return
        taps = {self._head_tap(), *(tap for loss in self.losses.values() for tap in _taps(loss))}
        cache = MapCache(taps, self._sample, folder, fingerprint(key, scenes.key, ways))
        folder.mkdir(parents=True, exist_ok=True)
        # The files that are there count as free, so that a resumed run decides as it did before.
        room = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.glob("*.fp16"))
        if (needed := cache.bytes_per_image * len(scenes.train)) > min(limit_gb * 1e9, room / 2):
            log.info("The teacher runs live: its cache would take %.1f GB.", needed / 1e9)
            return
        cache.open(partial(self._mean_maps, scenes, WAYS[:ways]))
        self._cache = cache

    def close(self) -> None:
        """Close the cache's files."""
        if self._cache:
            self._cache.close()

    def _head_tap(self) -> Tap:
        assert self._sample.features is not None
        return Tap(0, self._sample.features.shape[2])

    def _mean_maps(self, scenes: Scenes, ways: tuple[int, ...], taps: Collection[Tap]) -> Iterator[dict[Tap, Tensor]]:
        batches = scenes.batches(scenes.train, self._network.preprocess.size, _BATCH)
        steps = -(-len(scenes.train) // _BATCH)
        for pixels in tqdm(batches, "Asking the teacher", steps, leave=False, unit="batch", disable=None):
            each_way = [(way, self._run(np.ascontiguousarray(turn(pixels, way)))) for way in ways]
            yield {tap: torch.stack([_upright(tap.take(out), way) for way, out in each_way]).mean(0) for tap in taps}

    @torch.no_grad()
    def _run(self, pixels: Pixels) -> Outputs:
        with self._device.arithmetic():
            early = any(loss.before_relu for loss in self.losses.values())
            return self._network.outputs(self._device.images(pixels), early)


def _taps(loss: Loss) -> list[Tap]:
    return [Tap(stride, side, loss.before_relu) for stride, side in loss.sides.items()]


def _upright(maps: Tensor, way: int) -> Tensor:
    """Undo `turn` on N x C x H x W maps."""
    return (maps.mT if way & 4 else maps).flip([axis for bit, axis in ((2, 2), (1, 3)) if way & bit])
