"""The paper's three stages: fine-tune a teacher, distil a student, test a network alone."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..runtime.errors import CckdError
from ..runtime.files import sha256_file
from .checkpoint import Card, Checkpoint, load_checkpoint, progress_path
from .device import training_device
from .losses import create_losses
from .network import Network, create_network, predict_logits
from .scenes import Scenes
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
    start, device = time.perf_counter(), training_device()
    losses, teacher = {}, None
    with ExitStack() as stack:
        if distillation.method != "none":
            mentor = load_checkpoint(teacher_path).network
            torch.manual_seed(seed)
            losses = create_losses(distillation.method, distillation.losses, network.probe(), mentor.probe())
            teacher = stack.enter_context(closing(Teacher(mentor, losses, device)))
            if 0 < distillation.views <= settings.epochs:
                key = sha256_file(teacher_path)
                teacher.cache(scenes, distillation.views, settings.augment, cache_folder, distillation.cache_gb, key)
        trainer = Trainer(
            network, scenes, settings, device, seed=seed, losses=losses, teacher=teacher, views=distillation.views
        )
        _train(trainer, scenes, settings, distillation.method, path, "Student", start)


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
    Checkpoint(trainer.network, card, seen).save(path)
    progress_path(path).unlink()


def check_teacher(teacher: Checkpoint, path: Path, scenes: Scenes) -> None:
    """Refuse a teacher from another run if its classes differ, or if it has seen this run's test images."""
    if teacher.card.classes != scenes.classes:
        raise CckdError(f"{path} knows the classes {teacher.card.classes}, but the data has {scenes.classes}.")
    if leaked := int(np.isin(scenes.digests[scenes.test], teacher.seen.numpy()).sum()):
        raise CckdError(
            f"{path} was trained on {leaked} of this run's {len(scenes.test)} test images, so the test would flatter "
            "its student. Give its own run's split.csv as the data, or fine-tune a new teacher."
        )


def label_test_split(network: Network, scenes: Scenes) -> NDArray[np.int64]:
    """Return the class that a network gives each test image, computed in fp32."""
    device = training_device()._replace(dtype=torch.float32)
    batches = scenes.batches(scenes.test, network.preprocess.size)
    return predict_logits(device.place(network), batches, device).argmax(1)
