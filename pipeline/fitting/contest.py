"""Training, exporting and scoring the candidates that `halving` picks, until the time is spent."""

import logging
import time
from pathlib import Path

from msgspec.structs import replace

from ...distill import stages
from ...distill.checkpoint import Epoch, load_checkpoint
from ...distill.losses import method_terms
from ...distill.network import Network, create_network, window_side
from ...distill.scenes import Scenes
from ...export.judge import Judge
from ...export.loading import checkpoint_source
from ...export.writer import write_bundle
from ...runtime.files import write_json
from ..cluster import Cluster
from ..config import Config
from ..exporting import open_scenes
from ..preparation import Job, unlabelled_paths
from ..run_folder import RunFolder
from ..students import run_each, train_student
from . import pace
from .halving import Halving, affordable_epochs, export_seconds, rest_seconds
from .record import Search
from .trial import Score, Trial

log = logging.getLogger(__name__)

# Starting the benchmark's processes and drawing the page.
_REPORT_SECONDS = 60
# The teacher scores the test split in fp32, which is about this much slower than its training precision.
_FP32_FACTOR = 2.5


class Clock:
    """The allowance, less what earlier commands spent. Its times are `time.time()`, which a cluster shares."""

    def __init__(self, minutes: float, spent_seconds: float) -> None:
        self._start = time.time() - spent_seconds
        self.end = self._start + 60 * minutes

    def save(self, folder: RunFolder, search: Search) -> None:
        """Write fit.json, with the time spent."""
        search.seconds = round(time.time() - self._start, 1)
        write_json(folder.search, search)


def trial_config(config: Config, trial: Trial, epochs: int) -> Config:
    """Return the settings of an ordinary run that makes this trial, with its variant as the default."""
    student = replace(config.student, arch=trial.arch, image_size=trial.image_size, epochs=epochs)
    export = replace(config.export, backends=(trial.backend,), default=trial.variant, all_repairs=False)
    return replace(config, student=student, export=export)


def trial_path(folder: RunFolder, trial: Trial) -> Path:
    """Return a trial's checkpoint."""
    return folder.candidates / f"{trial.arch}-{trial.image_size}.safetensors"


def trial_bundle(folder: RunFolder, trial: Trial) -> Path:
    """Return a finished trial's bundle."""
    return trial_path(folder, trial).with_suffix(".bundle")


class Contest:
    """The training of one search. All its state is in `search`, which is saved after every step."""

    def __init__(self, job: Job, search: Search, clock: Clock, cluster: Cluster | None) -> None:
        self._job, self._search, self._clock, self._cluster = job, search, clock, cluster
        self._folder, self._config = job.folder, job.config
        self._trials = [each for each in search.trials if each.goal or search.request.budget.admits(each)]
        self._images = len(job.scenes.train) + len(job.scenes.unlabelled)
        self._taught = bool(method_terms(job.config.distill.method))
        self._teacher_seconds = pace.answer_seconds(load_checkpoint(job.folder.teacher).network) if self._taught else 0

    def run(self) -> None:
        """Go on until nothing more is worth training, or there is no time for it."""
        if not any(each.goal for each in self._trials):
            self._plan()
        entrants = [each for each in self._trials if each.goal]
        job, sizes = self._job, {each.image_size for each in entrants}
        unlabelled = unlabelled_paths(job.config)
        with open_scenes(job.scenes.samples, job.config, job.folder.path, unlabelled, sizes=sizes) as scenes:
            if self._taught:
                students = map(self._network, entrants)
                window = job.config.student.augment.window
                stages.share_cache(students, scenes, job.config.distill, window, job.folder.teacher, job.folder.cache)
            field = [each for each in entrants if each.epochs < each.goal and not each.score]
            while field := field or self._promote(entrants, self._last_moment() - time.time()):
                self._train(field, scenes)
                field = []

    def _plan(self) -> None:
        paces: dict[str, float] = {}
        student = self._config.student
        for trial in sorted(self._trials, key=lambda each: abs(each.image_size - student.image_size)):
            side = window_side(trial.image_size, student.augment.window)
            if trial.arch not in paces:
                network = self._network(trial)
                if student.pretrained:
                    network.freeze(student.frozen_stride, student.frozen_depthwise)
                paces[trial.arch] = pace.training_seconds(network, side) / side**2
            live = 0 if self._config.distill.views else self._teacher_seconds
            trial.epoch_seconds = round(self._images * (paces[trial.arch] * side**2 + live), 3)
        caching = self._images * self._config.distill.views * self._teacher_seconds
        seconds, wanted = self._last_moment() - time.time() - caching, student.epochs
        self._search.epochs = affordable_epochs(self._trials, wanted, seconds)
        if self._search.epochs < wanted:
            log.warning(
                "There is time for %d of the %d epochs. A new search with more --minutes has more.",
                self._search.epochs,
                wanted,
            )
        self._promote(self._trials, seconds)

    def _last_moment(self) -> float:
        """Return when the search must end, to leave time for the winner's test and its report."""
        tests = len(self._job.scenes.test)
        leaders = [each for each in self._trials if each.goal == max(each.goal for each in self._trials)]
        typical = sorted(leaders, key=lambda each: each.epoch_seconds)[len(leaders) // 2]
        scoring = tests * (_FP32_FACTOR * self._teacher_seconds + 2 * typical.epoch_seconds / self._images)
        return self._clock.end - _REPORT_SECONDS - scoring

    def _promote(self, trials: list[Trial], seconds: float) -> list[Trial]:
        steps = Halving(self._search.request.budget, self._search.epochs, self._workers()).promote(trials, seconds)
        for trial, goal in steps:
            trial.goal = goal
        self._clock.save(self._folder, self._search)
        return [trial for trial, _ in steps]

    def _workers(self) -> int:
        return max(self._cluster.worker_count(), 1) if self._cluster else 1

    def _train(self, field: list[Trial], scenes: Scenes) -> None:
        """Take a rung. If the machine is slower than planned, its last trials give way, so that one can finish."""
        epochs, final = self._search.epochs, field[0].goal == self._search.epochs
        reserve = export_seconds(field[0]) if final else rest_seconds(field[0], epochs)
        limits = None if final else field[0].goal, self._last_moment() - reserve
        log.info("Training %d candidate(s) up to epoch %d of %d.", len(field), field[0].goal, epochs)
        # Finalists go one a worker, so that each is begun only if there is still time for it.
        step = self._workers() if final else len(field)
        for at in range(0, len(field), step):
            if at and time.time() + rest_seconds(field[at], epochs) > self._last_moment():
                for trial in field[at:]:
                    trial.goal = trial.epochs
                break
            batch = {each.name: each for each in field[at : at + step]}
            calls = [(trial_config(self._config, each, epochs), each, *limits) for each in batch.values()]
            for name, history in run_each(_train, self._folder, scenes, calls, self._cluster):
                self._note(batch[name], history, scenes)
                self._clock.save(self._folder, self._search)

    def _note(self, trial: Trial, history: list[Epoch], scenes: Scenes) -> None:
        trial.val_losses = [round(each.val_loss, 5) for each in history]
        trial.val_accuracies = [round(each.val_accuracy, 2) for each in history]
        if history:
            trial.epoch_seconds = round(sum(each.seconds for each in history) / len(history), 3)
        if trial_path(self._folder, trial).exists():
            self._score(trial, scenes)
        else:
            trial.goal = trial.epochs

    def _score(self, trial: Trial, scenes: Scenes) -> None:
        """Export a finished trial and score its file, which is the very one that ships if it wins."""
        start, settings = time.perf_counter(), trial_config(self._config, trial, trial.epochs).export
        source, bundle = checkpoint_source(trial_path(self._folder, trial)), trial_bundle(self._folder, trial)
        judge = Judge(source, scenes, self._folder.candidates)
        manifest = write_bundle(source, scenes, settings, bundle, judge)
        variant = next(each for each in manifest.variants if each.name == trial.variant)
        trial.score = Score.of(judge.marks(trial.backend, bundle / variant.file, trial.precision))
        trial.bytes, trial.export_seconds = variant.bytes, round(time.perf_counter() - start, 1)
        log.info("%s, %s: validation accuracy %.2f%%.", trial.name, trial.variant, trial.accuracy)

    def _network(self, trial: Trial) -> Network:
        scenes = self._job.scenes
        return create_network(trial.arch, len(scenes.classes), trial.image_size, bands=scenes.bands)


def _train(
    folder: RunFolder, scenes: Scenes, config: Config, trial: Trial, pause_after: int | None, deadline: float
) -> tuple[str, list[Epoch]]:
    log.info("Candidate: %s", trial.name)
    path = trial_path(folder, trial)
    return trial.name, train_student(folder, scenes, config, config.seed, path, pause_after, deadline)
