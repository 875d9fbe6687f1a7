"""Making a run folder ready for training, after every check that can come before long work."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from ..distill import ranks, stages
from ..distill.checkpoint import load_checkpoint, progress_path
from ..distill.losses import create_losses, loss_options, method_terms
from ..distill.network import Network, preprocess_for
from ..distill.scenes import Scenes
from ..distill.split import training_classes
from ..export.folder import check_replaceable, locked
from ..export.plan import plan_export
from ..runtime.dataset import read_dataset
from ..runtime.errors import CckdError
from ..runtime.files import StrPath, atomic_path
from ..runtime.preprocess import BandRule
from ..runtime.walk import walk_images
from .config import Config
from .exporting import open_scenes
from .lending import adopt_teacher, lent_teacher
from .run_folder import RunFolder

log = logging.getLogger(__name__)


class Job(NamedTuple):
    """A locked run folder and its decoded images."""

    folder: RunFolder
    config: Config
    scenes: Scenes
    #: The networks that are still to be trained.
    teacher: Network | None
    student: Network | None


@contextmanager
def prepare(folder: RunFolder, config: Config, data: StrPath, methods: Sequence[str]) -> Iterator[Job]:
    """Check all that can be checked, cheapest first, and only then write to the folder.

    `methods` are those of the students to come. With no method at all, only the teacher is wanted.
    """
    distilling = [method for method in methods if method_terms(method)]
    lent = lent_teacher(folder, config)
    if lent:
        config = adopt_teacher(config, lent)
    for settings in (config.teacher, config.student):
        preprocess_for(settings.arch, settings.image_size)
    loss_options(config.distill.losses)
    plan_export(config.export)
    folder.check_settings(config)
    check_replaceable(folder.bundle)
    samples = read_dataset(data)
    classes = len(training_classes(samples))
    if config.distill.unlabelled and methods and not distilling:
        raise CckdError("The method none has no teacher to label images. Leave out --unlabelled.")
    unlabelled = unlabelled_paths(config) if distilling else []

    def start_networks(bands: BandRule) -> tuple[Network | None, Network | None]:
        mentor = pupil = None
        if (distilling or not methods) and not lent and not folder.teacher.exists():
            mentor = stages.start_network(config.teacher, classes, config.seed, bands)
        if methods and not folder.student.exists():
            pupil = stages.start_network(config.student, classes, config.seed, bands)
            if distilling:
                probes = pupil.probe(), (mentor or load_checkpoint(lent or folder.teacher).network).probe()
                for method in distilling:
                    create_losses(method, config.distill.losses, *probes)
        return mentor, pupil

    # Any scaling is known only once the images are read, and a network that cannot work should fail before that.
    networks = start_networks("RGB")
    with open_scenes(samples, config, folder.path, unlabelled) as scenes:
        if scenes.bands != "RGB":
            networks = start_networks(scenes.bands)
        if lent:
            stages.check_teacher(load_checkpoint(lent), lent, scenes)
        with nullcontext() if ranks.rank() else locked(folder.path):
            if not ranks.rank():
                _begin(folder, config, scenes, lent)
            ranks.wait()
            log.info(
                "%d classes: %d images to train on, %d to validate and %d to test. %d repeat another's pixels.",
                *(classes, len(scenes.train), len(scenes.val), len(scenes.test), scenes.twins),
            )
            if unlabelled:
                log.info(
                    "The teacher will label %d more images. %d are left out, since they repeat another's pixels.",
                    *(len(scenes.unlabelled), len(unlabelled) - len(scenes.unlabelled)),
                )
            yield Job(folder, config, scenes, *networks)


def unlabelled_paths(config: Config) -> list[str]:
    """List the images that the teacher is to label."""
    if not (folder := config.distill.unlabelled):
        return []
    if not Path(folder).is_dir() or not (paths := list(walk_images(folder))):
        raise CckdError(f"{folder} is not a folder with images in it, as --unlabelled needs.")
    return paths


def _begin(folder: RunFolder, config: Config, scenes: Scenes, lent: Path | None) -> None:
    folder.check_settings(config)
    folder.check_data(scenes, folder.students() if lent else [folder.teacher, *folder.students()])
    folder.save(config, scenes)
    for finished in filter(Path.exists, [folder.teacher, *folder.students()]):
        progress_path(finished).unlink(missing_ok=True)  # A kill can come between the checkpoint and this.
    if lent and lent != folder.teacher:
        with atomic_path(folder.teacher) as scratch:
            shutil.copyfile(lent, scratch)
