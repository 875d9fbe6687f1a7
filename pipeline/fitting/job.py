"""`fit`: time the candidates, train the promising ones, and make the best an ordinary run."""

import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from ...distill import stages
from ...distill.checkpoint import load_checkpoint
from ...distill.cuts import Cut
from ...distill.losses import create_losses, method_terms
from ...distill.scaling import usual_side
from ...export.loading import checkpoint_source
from ...export.writer import write_bundle
from ...runtime.errors import CckdError
from ...runtime.files import StrPath
from ...runtime.preprocess import MAX_SIZE
from ...runtime.probing import Probes
from ..config import Options, differences, resolve_config
from ..exporting import open_scenes, write_reports
from ..page import add_page
from ..preparation import Job, prepare
from ..run_folder import RunFolder
from ..students import connect, teach_teacher
from .budget import Budget
from .contest import Clock, Contest, trial_bundle, trial_config, trial_path
from .latency import Prober, board_elsewhere, read_times, timed_trials
from .record import Request, Search, read_search
from .space import SECOND_STUDENT, cuts_of, usual_sizes

log = logging.getLogger(__name__)


def fit(
    data: StrPath,
    out: StrPath,
    *,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
    min_accuracy: float | None = None,
    minutes: float = 60,
    sizes: Sequence[int] = (),
    probes: StrPath | None = None,
    scheduler: str | None = None,
    **options: Unpack[Options],
) -> Search:
    """Find the best student that meets a budget, and make it the run in `out`, as `cckd fit` does.

    Repeating a call goes on from where the last one stopped. A budget that nothing meets raises nothing: the result's
    `met` is then False, and its `best` is the nearest.

    Args:
        data, out, options: As for `run`. `student` searches only that network's cuts, and `image_size` only that size.
        max_latency_ms: The median at batch 1, on the board of `profile` or else on this machine.
        max_size_mb: Of the model's file, in millions of bytes.
        min_accuracy: A percentage. The fastest model that reaches it wins. Without it, the most accurate does.
        minutes: The time allowance, over all the calls that work on `out`.
        sizes: The input sizes to try. By default from 64 to 224 px, as far as the images go.
        probes: The times that this search's probe kit wrote on the board.
        scheduler: The address of a Dask scheduler, as for `compare`.

    Raises:
        CckdError: Bad input, found before any training; `out` holds a different run; or the board is elsewhere and
            there are no `probes`. The kit is then written, and the message says how to run it.
    """
    budget = Budget(max_latency_ms=max_latency_ms, max_size_mb=max_size_mb, min_accuracy=min_accuracy)
    request, folder = _request(data, budget, sizes, options), RunFolder(Path(out).absolute())
    if not 0 < minutes < math.inf:
        raise CckdError(f"--minutes must be above 0 and finite, not {minutes}.")
    if probes and not request.config.export.profile:
        raise CckdError("--probes needs the --profile that its kit was written for.")
    times = read_times(probes) if probes else None
    elsewhere = board_elsewhere(request.config.export)
    search = _earlier(folder, request)
    if search and search.winner:
        log.info("This search has its winner. For another, choose a new --out, and borrow this one's --teacher.")
    clock = Clock(minutes, search.seconds if search else 0)
    config = replace(folder.read_config(), data=request.config.data) if search else request.config
    with connect(scheduler) as cluster, prepare(folder, config, data, [config.distill.method]) as job:
        if not search:
            _check_students(job, request)
            prober = Prober(job, budget, request.students, request.sizes or usual_sizes(_image_side(job)))
            if elsewhere and not times:
                raise CckdError(prober.write_kit())
            search = _begin(request, prober.check_times(times, probes) if times and probes else prober.time_here())
            clock.save(folder, search)
        if not search.winner and any(each.goal or budget.admits(each) for each in search.trials):
            teach_teacher(job, cluster)
            clock.save(folder, search)
            Contest(job, search, clock, cluster).run()
            search.winner = budget.choose(search.trials).name
            clock.save(folder, search)
        if search.winner and not (folder.report.exists() and folder.bundle.exists()):
            _crown(job, search)
            clock.save(folder, search)
        elif search.winner and not folder.page.exists():
            add_page(folder, job.scenes)
        return search


def _request(data: StrPath, budget: Budget, sizes: Sequence[int], options: Options) -> Request:
    budget.check()
    config = resolve_config(data, options)
    if options.get("image_size"):
        if sizes:
            raise CckdError("--image-size tries one input size, and --sizes several. Give one or the other.")
        sizes = [config.student.image_size]
    if not all(32 <= size <= MAX_SIZE for size in sizes):
        raise CckdError(f"Each of --sizes must be from 32 to {MAX_SIZE}, not {','.join(map(str, sizes))}.")
    students = [config.student.arch]
    if not options.get("student"):
        students = [Cut.parse(config.student.arch).base]
        students += [] if students[0].partition(".")[0] == SECOND_STUDENT.partition(".")[0] else [SECOND_STUDENT]
    return Request(budget=budget, students=students, sizes=sorted(set(sizes)), config=config)


def _earlier(folder: RunFolder, request: Request) -> Search | None:
    """Return the search to go on with. One that has trained nothing gives way to another."""
    search = read_search(folder)
    if folder.students() and (not search or (folder.student.exists() and not search.winner)):
        raise CckdError(f"{folder.path} holds a run that is no search. Choose another --out, and borrow its --teacher.")
    if not search:
        return None
    old = search.request
    changes = [each for each in differences(old.config, request.config) if each[0] != "data"]
    changes += [
        (name, str(getattr(old, name)), str(getattr(request, name)))
        for name in ("budget", "students", "sizes")
        if getattr(old, name) != getattr(request, name)
    ]
    if not folder.students() and (changes or not any(map(request.budget.admits, search.trials))):
        return None
    folder.refuse_changes(changes)
    return search


def _check_students(job: Job, request: Request) -> None:
    """Fetch each network's weights and try the method on its smallest cut, before the teacher's long work."""
    config, classes = job.config, len(job.scenes.classes)
    teacher = None
    if method_terms(config.distill.method):
        teacher = (job.teacher or load_checkpoint(job.folder.teacher).network).probe()
    for student in request.students:
        smallest = replace(config.student, arch=[*cuts_of(student)][-1])
        network = stages.start_network(smallest, classes, config.seed, job.scenes.bands)
        if teacher:
            create_losses(config.distill.method, config.distill.losses, network.probe(), teacher)


def _image_side(job: Job) -> int:
    return usual_side([job.scenes.samples[at].path for at in job.scenes.train], job.scenes.bands)


def _begin(request: Request, times: Probes) -> Search:
    assert times.device
    trials = timed_trials(times, request.budget)
    log.info("%d candidates are within the budget.", sum(map(request.budget.admits, trials)))
    return Search(request=request, device=times.device, trials=trials)


def _crown(job: Job, search: Search) -> None:
    """Make the winner the run's student. Only here is the test split scored."""
    folder, winner = job.folder, search.best
    config = trial_config(job.config, winner, search.epochs)
    with open_scenes(job.scenes.samples, config, folder.path) as scenes:
        folder.save(config, scenes)
        for kept, place in (
            (trial_path(folder, winner), folder.student),
            (trial_bundle(folder, winner), folder.bundle),
        ):
            if kept.exists():
                kept.replace(place)
        shutil.rmtree(folder.cache, ignore_errors=True)
        for path in folder.candidates.glob("*.progress.safetensors"):
            path.unlink()
        if not folder.bundle.exists():
            write_bundle(checkpoint_source(folder.student), scenes, config.export, folder.bundle)
        write_reports(folder, config, scenes, winner.export_seconds, 0)
