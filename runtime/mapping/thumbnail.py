"""A small picture of a raster, gathered from the windows that are read anyway."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .source import Source, Window

SIDE = 640
# Pixels sampled along each side of one of the picture's. Their average hides most aliasing.
_SAMPLES = 2


class Thumbnail:
    """Samples the first three bands that the model looks at, or one as grey."""

    def __init__(self, source: Source, as_it_is: bool) -> None:
        shape = source.dataset.shape
        self._as_it_is = as_it_is
        self._bands = source.used[:3] if len(source.used) >= 3 else source.used[:1] * 3
        sizes = [max(round(length * SIDE / max(shape)), 1) * _SAMPLES for length in shape]
        #: The raster's row and column of each sample.
        self.rows, self.columns = (
            ((np.arange(size) + 0.5) * length / size).astype(np.intp) for size, length in zip(sizes, shape)
        )
        self._values = np.zeros((*sizes, 3), source.dtype)
        self._valid = np.ones(sizes, bool)

    def add(self, window: Window) -> None:
        """Take the samples that lie in a window."""
        top, bottom = self.rows.searchsorted([window.rows.start, window.rows.stop])
        left, right = self.columns.searchsorted([window.columns.start, window.columns.stop])
        rows, columns = self.rows[top:bottom] - window.rows.start, self.columns[left:right] - window.columns.start
        values = window.values[rows].take(columns, axis=1)
        self._values[top:bottom, left:right] = values if self._as_it_is else values[..., self._bands]
        if window.valid is not None:
            self._valid[top:bottom, left:right] = window.valid[rows].take(columns, axis=1)

    def image(self) -> Image.Image:
        """Return the picture, white where there is no data. Values that are not colours are stretched to be seen."""
        values = self._values
        if not self._as_it_is and self._valid.any():
            values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
            low, high = np.percentile(values[self._valid], (1, 99), axis=0)
            values = (values.clip(low, high) - low) * (255 / np.where(high > low, high - low, 1))
        return Image.fromarray(np.where(self._valid[..., None], values, 255).astype(np.uint8)).reduce(_SAMPLES)
