"""The training jobs: `run`, and its first two stages on their own."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from ..distill import stages
from ..distill.checkpoint import Card, load_checkpoint, read_card
from ..distill.losses import create_losses, method_terms
from ..distill.network import Network, preprocess_for
from ..distill.scenes import Scenes
from ..distill.split import training_classes
from ..export.folder import check_replaceable, locked
from ..export.plan import plan_export
from ..runtime.dataset import read_dataset
from ..runtime.errors import CckdError
from ..runtime.files import StrPath, atomic_path
from .config import Config, Options, resolve_config
from .exporting import export_and_report, open_scenes
from .report import Report, read_report
from .run_folder import RunFolder

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    folder: RunFolder
    config: Config
    scenes: Scenes
    #: The networks that are still to be trained.
    teacher: Network | None
    student: Network | None


def run(data: StrPath, out: StrPath, **options: Unpack[Options]) -> Report:
    """Fine-tune a teacher, distil a student, export it and measure it, as `cckd run` does.

    Repeating a call goes on from where the last one stopped.

    Args:
        data: A folder of class folders, a folder with train/, val/ and test/ above those, or a CSV file.
        out: The run folder.
        options: The command's options, with underscores, such as `train_ratio=0.6`.

    Raises:
        CckdError: Bad input, found before any long work, or `out` holds a different run.
    """
    start = time.perf_counter()
    with _prepare(RunFolder(out), resolve_config(data, options), data, teacher=False, student=True) as job:
        if job.folder.report.exists() and job.folder.bundle.exists() and not job.student:
            log.info("%s is already finished.", out)
            return read_report(job.folder)
        preparation = time.perf_counter() - start
        _train(job)
        return export_and_report(job.folder, job.config, job.scenes, preparation)


def teacher(data: StrPath, out: StrPath, **options: Unpack[Options]) -> Card:
    """Split the data and fine-tune the teacher, as `cckd teacher` does. The arguments are those of `run`."""
    with _prepare(RunFolder(out), resolve_config(data, options), data, teacher=True, student=False) as job:
        _train(job)
        return read_card(job.folder.teacher, Card)


def distill(run: StrPath, **options: Unpack[Options]) -> Card:
    """Train the student of a run that `teacher` began, as `cckd distill` does. Options may change the student."""
    folder = RunFolder(run)
    saved = folder.read_config()
    with _prepare(folder, resolve_config(saved.data, options, saved), folder.split, teacher=False, student=True) as job:
        _train(job)
        return read_card(folder.student, Card)


@contextmanager
def _prepare(folder: RunFolder, config: Config, data: StrPath, teacher: bool, student: bool) -> Iterator[_Job]:
    """Check all that can be checked, cheapest first, and only then write to the folder.

    `teacher` and `student` say which networks are wanted. A method that distils wants a teacher in any case.
    """
    distils = bool(method_terms(config.distill.method))
    lent = _lent_teacher(folder, config)
    if lent:
        card = read_card(lent, Card)
        config = replace(config, teacher=replace(config.teacher, arch=card.arch, image_size=card.preprocess.size))
    for settings in (config.teacher, config.student):
        preprocess_for(settings.arch, settings.image_size)
    plan_export(config.export)
    folder.check_settings(config)
    check_replaceable(folder.bundle)
    samples = read_dataset(data)
    classes = len(training_classes(samples))

    mentor = pupil = None
    if (teacher or distils) and not lent and not folder.teacher.exists():
        mentor = stages.start_network(config.teacher, classes, config.seed)
    if student and not folder.student.exists():
        pupil = stages.start_network(config.student, classes, config.seed)
        if distils:
            guide = mentor or load_checkpoint(lent or folder.teacher).network
            create_losses(config.distill.method, config.distill.losses, pupil.probe(), guide.probe())

    with open_scenes(samples, config, folder.path) as scenes:
        if lent:
            stages.check_teacher(load_checkpoint(lent), lent, scenes)
        with locked(folder.path):
            folder.check_settings(config)
            folder.check_data(scenes, [folder.student] if lent else [folder.teacher, folder.student])
            folder.save(config, scenes)
            if lent and lent != folder.teacher:
                with atomic_path(folder.teacher) as scratch:
                    shutil.copyfile(lent, scratch)
            log.info(
                "%d classes: %d images to train on, %d to validate and %d to test. %d repeat another's pixels.",
                *(classes, len(scenes.train), len(scenes.val), len(scenes.test), scenes.twins),
            )
            yield _Job(folder, config, scenes, mentor, pupil)


def _lent_teacher(folder: RunFolder, config: Config) -> Path | None:
    """Return the teacher that another run trained: the run's own copy, once it has one."""
    if not config.teacher_checkpoint:
        return None
    if folder.teacher.exists():
        return folder.teacher
    path = Path(config.teacher_checkpoint)
    if not path.exists():
        raise CckdError(f"The teacher {path} does not exist. Give a timm name, or a run's teacher.safetensors.")
    return RunFolder(path).teacher if path.is_dir() else path


def _train(job: _Job) -> None:
    folder, config = job.folder, job.config
    if job.teacher:
        stages.fine_tune(job.teacher, job.scenes, config.teacher, config.seed, folder.teacher)
    if job.student:
        paths = (folder.student, folder.teacher, folder.cache)
        stages.distil(job.student, job.scenes, config.student, config.distill, config.seed, *paths)
        shutil.rmtree(folder.cache, ignore_errors=True)
