"""Training many students of one teacher, here or on a Dask cluster: what `compare` and `fit` share."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..distill import stages
from ..distill.checkpoint import Card, Epoch, read_card
from ..distill.scenes import Scenes
from ..runtime.dataset import read_dataset
from .cluster import Cluster
from .config import Config
from .exporting import open_scenes
from .preparation import Job, unlabelled_paths
from .run_folder import RunFolder

# Torch's seed belongs to the process, so two students on one worker's threads would disturb each other.
_ONE_AT_A_TIME = threading.Lock()


def connect(scheduler: str | None) -> AbstractContextManager[Cluster | None]:
    """Open the cluster at this address, if there is one."""
    return Cluster(scheduler) if scheduler else nullcontext()


def teach_teacher(job: Job, cluster: Cluster | None) -> None:
    """Check that any workers see the job's files, then fine-tune its teacher if that is still to do."""
    if cluster:
        cluster.check_paths([job.folder.config, Path(job.scenes.samples[0].path).absolute()])
    if job.teacher:
        stages.fine_tune(job.teacher, job.scenes, job.config.teacher, job.config.seed, job.folder.teacher)


def train_student(
    folder: RunFolder,
    scenes: Scenes,
    config: Config,
    seed: int,
    path: Path,
    pause_after: int | None = None,
    deadline: float = math.inf,
) -> list[Epoch]:
    """Begin or go on with the student at `path`, and return its epochs so far. The limits are `stages.distil`'s."""
    # A worker that the scheduler has given up on may still be writing.
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if path.exists():
            return read_card(path, Card).history
        network = stages.start_network(config.student, len(scenes.classes), seed, scenes.bands)
        paths = path, folder.teacher, folder.cache
        return stages.distil(network, scenes, config.student, config.distill, seed, *paths, pause_after, deadline)


def run_each[R](
    function: Callable[..., R],
    folder: RunFolder,
    scenes: Scenes,
    calls: Sequence[tuple[Config, *tuple[Any, ...]]],
    cluster: Cluster | None,
) -> Iterator[R]:
    """Yield `function(folder, scenes, config, ...)` for each call, as it ends. A worker decodes its own scenes."""
    if cluster:
        return cluster.map(_on_worker, [(function, folder.path, *each) for each in calls])
    return (function(folder, scenes, *each) for each in calls)


def _on_worker[R](function: Callable[..., R], path: Path, config: Config, *arguments: Any) -> R:
    folder = RunFolder(path)
    with _ONE_AT_A_TIME, open_scenes(read_dataset(folder.split), config, path, unlabelled_paths(config)) as scenes:
        return function(folder, scenes, config, *arguments)
