"""The paper's three stages: fine-tune a teacher, distil a student, test a network alone."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..runtime.errors import CckdError
from ..runtime.files import sha256_file
from . import ranks
from .checkpoint import Card, Checkpoint, load_checkpoint, progress_path
from .device import training_device
from .losses import create_losses
from .network import Network, create_network, predict_logits
from .scenes import Indices, Scenes
from .settings import Distillation, Training
from .teacher import Teacher
from .trainer import Trainer


def start_network(settings: Training, classes: int, seed: int) -> Network:
    """Build a network as it is before training, and check that it takes images of its size."""
    torch.manual_seed(seed)
    network = create_network(settings.arch, classes, settings.image_size, settings.pretrained)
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
) -> None:
    """Train a student by `distillation.method`, and save it at `path`. The method `none` needs no teacher."""
    start = time.perf_counter()
    with open_teacher(network, scenes, settings, distillation, seed, teacher_path, cache_folder) as (teacher, taught):
        trainer = Trainer(
            network, taught, settings, training_device(), seed=seed, teacher=teacher, views=distillation.views
        )
        _train(trainer, taught, settings, distillation.method, path, "Student", start)


@contextmanager
def open_teacher(
    student: Network,
    scenes: Scenes,
    settings: Training,
    distillation: Distillation,
    seed: int,
    path: Path,
    cache_folder: Path,
) -> Iterator[tuple[Teacher | None, Scenes]]:
    """Yield the teacher at `path` with the method's losses, and its answers cached where that pays.

    Beside it come the scenes to train on, which include any unlabelled images under the teacher's labels.
    """
    if distillation.method == "none":
        yield None, scenes
        return
    mentor = load_checkpoint(path).network
    torch.manual_seed(seed)
    losses = create_losses(distillation.method, distillation.losses, student.probe(), mentor.probe())
    with closing(Teacher(mentor, losses, training_device())) as teacher:
        if len(scenes.unlabelled):
            scenes = scenes.with_labels(label_images(mentor, scenes, scenes.unlabelled))
        if 0 < distillation.views <= settings.epochs:
            with ranks.first_rank_first():
                key = sha256_file(path)
                teacher.cache(scenes, distillation.views, settings.augment, cache_folder, distillation.cache_gb, key)
        yield teacher, scenes


def _train(
    trainer: Trainer, scenes: Scenes, settings: Training, method: str, path: Path, title: str, start: float
) -> None:
    earlier = trainer.resume(progress_path(path))
    trainer.fit(progress_path(path), title)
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
