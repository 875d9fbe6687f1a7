"""The paper's three stages: fine-tune a teacher, distil a student, test a network alone."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..runtime.errors import CckdError
from ..runtime.files import fingerprint, sha256_file, write_atomic
from ..runtime.preprocess import BandRule
from . import ranks
from .checkpoint import Card, Checkpoint, Epoch, load_checkpoint, progress_path
from .device import training_device
from .losses import create_losses
from .network import Network, create_network, predict_logits
from .scenes import Indices, Scenes
from .settings import Distillation, Training
from .teacher import Teacher
from .trainer import Trainer


def start_network(settings: Training, classes: int, seed: int, bands: BandRule = "RGB") -> Network:
    """Build a network as it is before training, and check that it takes images of its size."""
    torch.manual_seed(seed)
    network = create_network(settings.arch, classes, settings.image_size, settings.pretrained, bands)
    network.probe()
    return network


def fine_tune(network: Network, scenes: Scenes, settings: Training, seed: int, path: Path) -> None:
    """Train a teacher on its labels alone, and save it at `path`."""
    trainer = Trainer(network, scenes, settings, training_device(), seed=seed)
    _train(trainer, scenes, settings, "none", path, "Teacher", time.perf_counter())


def distil(
    network: Network,
    scenes: Scenes,
    settings: Training,
    distillation: Distillation,
    seed: int,
    path: Path,
    teacher_path: Path,
    cache_folder: Path,
    pause_after: int | None = None,
    deadline: float = math.inf,
) -> list[Epoch]:
    """Train a student by `distillation.method`, save it at `path`, and return its epochs. `none` needs no teacher.

    Training pauses after `pause_after` epochs, and the next call goes on as if it had not. No epoch begins that would
    end after `deadline`, a `time.time()`: a student that was to pause does so early, and any other is saved as it is.
    """
    start, window = time.perf_counter(), settings.augment.window
    with open_teacher([network], scenes, distillation, window, seed, teacher_path, cache_folder) as (teacher, taught):
        trainer = Trainer(network, taught, settings, training_device(), seed=seed, teacher=teacher)
        _train(trainer, taught, settings, distillation.method, path, "Student", start, pause_after, deadline)
        return trainer.history


def share_cache(
    students: Iterable[Network],
    scenes: Scenes,
    distillation: Distillation,
    window: float,
    path: Path,
    cache_folder: Path,
) -> None:
    """Cache the maps that any of these students needs, in one pass of the teacher at `path`."""
    with open_teacher(students, scenes, distillation, window, 0, path, cache_folder):
        pass


@contextmanager
def open_teacher(
    students: Iterable[Network],
    scenes: Scenes,
    distillation: Distillation,
    window: float,
    seed: int,
    path: Path,
    cache_folder: Path,
) -> Iterator[tuple[Teacher | None, Scenes]]:
    """Yield the teacher at `path` with each student's losses, and its maps cached if the settings say so.

    Beside it come the scenes to train on, which include any unlabelled images under the teacher's labels.
    """
    if distillation.method == "none":
        yield None, scenes
        return
    mentor = load_checkpoint(path).network
    torch.manual_seed(seed)
    losses = {}
    for number, student in enumerate(students):
        side = student.window(window)
        share = side / student.preprocess.size
        samples = student.probe(side), mentor.probe(mentor.window(share))
        for name, loss in create_losses(distillation.method, distillation.losses, *samples).items():
            losses[f"{name}{number or ''}"] = loss
    with closing(Teacher(mentor, losses, training_device(), share)) as teacher:
        with ranks.first_rank_first():
            key = sha256_file(path)
            if len(scenes.unlabelled):
                scenes = scenes.with_labels(_cached_labels(mentor, key, scenes, cache_folder))
            if distillation.views:
                teacher.cache(scenes, distillation.views, cache_folder, distillation.cache_gb, key)
        yield teacher, scenes


def _cached_labels(teacher: Network, key: str, scenes: Scenes, folder: Path) -> NDArray[np.int64]:
    """Label the unlabelled images once for all the students of the teacher that `key` stands for."""
    path = folder / f"{fingerprint(key, scenes.digests[scenes.unlabelled].tolist())}.labels"
    if not path.exists():
        write_atomic(path, label_images(teacher, scenes, scenes.unlabelled).tobytes())
    return np.fromfile(path, np.int64)


def _train(
    trainer: Trainer,
    scenes: Scenes,
    settings: Training,
    method: str,
    path: Path,
    title: str,
    start: float,
    pause_after: int | None = None,
    deadline: float = math.inf,
) -> None:
    def stop(history: list[Epoch]) -> bool:
        if not history:
            return pause_after is not None and time.time() > deadline
        return len(history) >= (pause_after or math.inf) or time.time() + history[-1].seconds > deadline

    earlier = trainer.resume(progress_path(path))
    if not trainer.fit(progress_path(path), title, stop) and pause_after is not None:
        return
    card = Card(
        arch=settings.arch,
        classes=scenes.classes,
        preprocess=trainer.network.preprocess,
        pretrained=settings.pretrained,
        method=method,
        data_key=scenes.key,
        history=trainer.history,
        seconds=sum(epoch.seconds for epoch in earlier) + time.perf_counter() - start,
    )
    seen = torch.from_numpy(scenes.digests[np.concatenate([scenes.train, scenes.val])])
    if not ranks.rank():
        Checkpoint(trainer.network, card, seen).save(path)
        progress_path(path).unlink()
    ranks.wait()


def check_teacher(teacher: Checkpoint, path: Path, scenes: Scenes) -> None:
    """Refuse a teacher from another run if its classes differ, or if it has seen this run's test images."""
    if teacher.card.classes != scenes.classes:
        raise CckdError(f"{path} knows the classes {teacher.card.classes}, but the data has {scenes.classes}.")
    if leaked := int(np.isin(scenes.digests[scenes.test], teacher.seen.numpy()).sum()):
        raise CckdError(
            f"{path} was trained on {leaked} of this run's {len(scenes.test)} test images, so the test would flatter "
            "its student. Give its own run's split.csv as the data, or fine-tune a new teacher."
        )


def label_images(network: Network, scenes: Scenes, indices: Indices) -> NDArray[np.int64]:
    """Return the class that a network gives each of these images, computed in fp32."""
    device = training_device()._replace(dtype=torch.float32)
    batches = scenes.batches(indices, network.preprocess.size)
    return predict_logits(device.place(network), batches, device).argmax(1)
