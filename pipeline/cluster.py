"""Running jobs on an existing Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from ..runtime.errors import CckdError, listing
from ..runtime.lazy import require

log = logging.getLogger(__name__)


class Cluster:
    """A connection to a scheduler. Closing it leaves the cluster running."""

    def __init__(self, address: str) -> None:
        self._dask = require("distributed", "cluster")
        try:
            self._client = self._dask.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CckdError(f"Cannot reach the Dask scheduler at {address}: {error}") from error

    def check_paths(self, paths: Sequence[Path]) -> None:
        """Refuse a cluster with a worker that does not see these files."""
        with self._connected():
            missing = [
                f"{worker} has no {path}"
                for path in paths
                for worker, found in self._client.run(path.exists).items()
                if not found
            ]
        if missing:
            raise listing("Every worker must see the data and the run folder at the same paths as here", missing)

    def worker_count(self) -> int:
        """Count the workers that have joined."""
        with self._connected():
            return len(self._client.nthreads())

    def map[R](self, function: Callable[..., R], calls: Sequence[tuple[Any, ...]]) -> Iterator[R]:
        """Yield each call's result as it ends. A lost worker's call moves to another. A failure is raised last."""
        if calls and not self.worker_count():
            log.info("Waiting for a worker to join the cluster.")
        # Dask computes a lost worker's results again for as long as their futures exist.
        futures = [self._client.submit(function, *arguments, pure=False) for arguments in calls]
        try:
            for future in self._dask.as_completed(futures, loop=self._client.loop):
                if future.status == "finished":
                    futures.remove(future)
                    yield future.result()
            yield from self._client.gather(futures)
        except self._dask.KilledWorker as error:
            raise CckdError(f"Every worker that took one student died, perhaps for lack of memory. {error}") from error
        except CancelledError as error:
            raise CckdError(f"The Dask scheduler dropped the work. Repeat the command to go on. {error}") from error

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """A client that has lost its scheduler fails in several ways, as it tries again and then closes itself."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise CckdError("Lost the Dask scheduler or a worker. Repeat the command to go on.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
