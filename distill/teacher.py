"""The frozen teacher, as the trainer sees it: the targets for a view of a batch, from a cache or computed live."""

import logging
import math
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import batched, product
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ..runtime.files import atomic_path, fingerprint
from ..runtime.preprocess import Pixels
from .device import Device
from .losses.base import Loss, Targets
from .network import Network
from .rows import RowFile
from .scenes import Indices, Scenes
from .settings import Augment
from .views import render_views

log = logging.getLogger(__name__)

_BATCH = 32


class Teacher:
    """Answers for `scenes.train`. It is no module of the student's, so training never changes it or its mode."""

    def __init__(self, network: Network, losses: Mapping[str, Loss], device: Device) -> None:
        self._network = device.place(network).eval().requires_grad_(False)
        self.losses = losses
        self._device = device
        sample = self._network.probe()
        self._shapes = {
            name: {key: tuple(value.shape[1:]) for key, value in loss.targets(sample).items()}
            for name, loss in losses.items()
        }
        self._caches: dict[str, RowFile] = {}
        self._images = 0

    @property
    def live_size(self) -> int | None:
        """The size at which `targets` needs the images, or None once they are cached."""
        return None if self._caches else self._network.preprocess.size

    def targets(self, positions: Indices, view: int, pixels: Pixels | None) -> dict[str, Targets]:
        """Return each loss's fp32 targets for a view of the images at these positions in `scenes.train`."""
        if pixels is not None:
            return self._compute(pixels)
        targets = {}
        for name, shapes in self._shapes.items():
            rows = torch.from_numpy(self._caches[name][view * self._images + positions])
            parts = rows.to(self._device.torch_device).float().split([math.prod(each) for each in shapes.values()], 1)
            targets[name] = {key: part.reshape(-1, *shapes[key]) for key, part in zip(shapes, parts, strict=True)}
        return targets

    def cache(self, scenes: Scenes, views: int, augment: Augment, folder: Path, limit_gb: float, key: str) -> None:
        """Compute the targets of `views` views of each training image, unless they would not fit in `limit_gb`.

        `key` identifies the teacher's weights. Files in `folder` for the same teacher, images and views are reused.
        """
        self._images = len(scenes.train)
        widths = {name: sum(map(math.prod, shapes.values())) for name, shapes in self._shapes.items()}
        folder.mkdir(parents=True, exist_ok=True)
        needed = 2 * sum(widths.values()) * views * self._images
        if needed > min(limit_gb * 1e9, shutil.disk_usage(folder).free / 2):
            log.info("The teacher runs live: its cache would take %.1f GB.", needed / 1e9)
            return
        shared = (key, scenes.key, views, augment)
        paths = {
            name: folder / f"{name}-{fingerprint(shared, self.losses[name].cache_key(), list(shapes.items()))}.fp16"
            for name, shapes in self._shapes.items()
        }
        if missing := {name: path for name, path in paths.items() if not path.exists()}:
            self._fill(missing, widths, scenes, views, augment)
        self._caches = {name: RowFile(path.open("rb"), (widths[name],), np.float16) for name, path in paths.items()}

    def close(self) -> None:
        """Close the cache's files."""
        for cache in self._caches.values():
            cache.close()

    def _fill(
        self, paths: dict[str, Path], widths: dict[str, int], scenes: Scenes, views: int, augment: Augment
    ) -> None:
        def render(job: tuple[int, tuple[int, ...]]) -> Pixels:
            return render_views(scenes, np.array(job[1]), job[0], augment, [self._network.preprocess.size])[0]

        jobs = list(product(range(views), batched(scenes.train, _BATCH, strict=False)))
        with ExitStack() as stack:
            files = {
                name: RowFile(
                    stack.enter_context(stack.enter_context(atomic_path(path)).open("wb")), (widths[name],), np.float16
                )
                for name, path in paths.items()
            }
            batches = self._device.prefetch(render, jobs)
            for pixels in tqdm(batches, "Asking the teacher", len(jobs), leave=False, unit="batch", disable=None):
                targets = self._compute(pixels)
                for name, file in files.items():
                    file.append(torch.cat([value.flatten(1) for value in targets[name].values()], 1).cpu().numpy())

    @torch.no_grad()
    def _compute(self, pixels: Pixels) -> dict[str, Targets]:
        with self._device.autocast():
            outputs = self._network.outputs(self._device.images(pixels), before_relu=True)
        return {
            name: {key: value.float() for key, value in loss.targets(outputs).items()}
            for name, loss in self.losses.items()
        }
