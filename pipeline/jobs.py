"""The training jobs: `run`, and its first two stages on their own. Each also runs under `torchrun`."""

import logging
import shutil
import time
from typing import Unpack

from ..distill import ranks, stages
from ..distill.checkpoint import Card, read_card
from ..runtime.files import StrPath
from .config import Options, resolve_config
from .exporting import export_and_report
from .page import add_page
from .preparation import Job, prepare
from .report import Report, read_report
from .run_folder import RunFolder

log = logging.getLogger(__name__)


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
    start, config = time.perf_counter(), resolve_config(data, options)
    with ranks.joined(), prepare(RunFolder(out), config, data, [config.distill.method]) as job:
        preparation = time.perf_counter() - start
        _train(job)
        if job.folder.report.exists() and job.folder.bundle.exists() and not job.student:
            log.info("%s is already finished.", out)
            if not job.folder.page.exists() and not ranks.rank():
                add_page(job.folder, job.scenes)
        elif not ranks.rank():
            export_and_report(job.folder, job.config, job.scenes, preparation)
        ranks.wait()
        return read_report(job.folder)


def teacher(data: StrPath, out: StrPath, **options: Unpack[Options]) -> Card:
    """Split the data and fine-tune the teacher, as `cckd teacher` does. The arguments are those of `run`."""
    with ranks.joined(), prepare(RunFolder(out), resolve_config(data, options), data, []) as job:
        _train(job)
        return read_card(job.folder.teacher, Card)


def distill(run: StrPath, **options: Unpack[Options]) -> Card:
    """Train the student of a run that `teacher` began, as `cckd distill` does. Options may change the student."""
    folder = RunFolder(run)
    saved = folder.read_config()
    config = resolve_config(saved.data, options, saved)
    with ranks.joined(), prepare(folder, config, folder.split, [config.distill.method]) as job:
        _train(job)
        return read_card(folder.student, Card)


def _train(job: Job) -> None:
    folder, config = job.folder, job.config
    if job.teacher:
        stages.fine_tune(job.teacher, job.scenes, config.teacher, config.seed, folder.teacher)
    if job.student:
        paths = (folder.student, folder.teacher, folder.cache)
        stages.distil(job.student, job.scenes, config.student, config.distill, config.seed, *paths)
    if folder.student.exists():
        shutil.rmtree(folder.cache, ignore_errors=True)
