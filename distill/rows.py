"""An array on disk, read a few rows at a time."""

import math
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class RowFile:
    """Rows of one shape in an open file. Unlike a memory map, reading them does not grow the process."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._file = file
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._row_bytes = math.prod(shape) * self._dtype.itemsize
        self._lock = threading.Lock()

    def append(self, rows: NDArray[Any]) -> None:
        """Write rows after the last. All writing comes before any reading."""
        self._file.write(rows.astype(self._dtype, copy=False).tobytes())
        self._file.flush()

    def __getitem__(self, indices: Iterable[int]) -> NDArray[Any]:
        positions = [int(index) for index in indices]
        rows = np.empty((len(positions), *self._shape), self._dtype)
        with self._lock:
            for row, position in zip(rows, positions, strict=True):
                self._file.seek(position * self._row_bytes)
                if self._file.readinto(row.data) != self._row_bytes:  # type: ignore[attr-defined]
                    raise IndexError(f"row {position} is past the end of the cache")
        return rows

    def close(self) -> None:
        """Close the file. Rows that a full disk has already refused are dropped."""
        with suppress(OSError):
            self._file.close()
