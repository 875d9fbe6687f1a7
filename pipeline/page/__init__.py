"""report.html: one file that shows a run or a comparison. Its libraries are the extra `report`."""

import logging
import shlex
from collections.abc import Sequence

from ...distill.scenes import Scenes
from ...runtime.errors import CckdError
from ...runtime.files import write_atomic
from ...runtime.lazy import require
from ...runtime.results import Benchmark
from ..run_folder import RunFolder

log = logging.getLogger(__name__)


def require_libraries() -> None:
    """Raise UnavailableError, with the command that installs them, unless the page's libraries are here."""
    for library in ("jinja2", "matplotlib", "sklearn"):
        require(library, "report")


def write_page(folder: RunFolder, scenes: Scenes, boards: Sequence[Benchmark] = ()) -> None:
    """Write the page of all that the folder holds: a run, a comparison, or both."""
    require_libraries()
    from .document import render

    log.info("Drawing the report")
    write_atomic(folder.page, render(folder, scenes, boards))


def add_page(folder: RunFolder, scenes: Scenes) -> None:
    """End a job with its page. The job has succeeded even if there can be none, so that is only a warning."""
    folder.page.unlink(missing_ok=True)
    try:
        write_page(folder, scenes)
    except Exception as error:  # Tracing and differentiating any timm model can fail in many ways.
        advice, expected = f"Then run: cckd report {shlex.quote(str(folder.path))}", isinstance(error, CckdError)
        log.warning("No report.html was written. %s\n%s", error, advice, exc_info=not expected)
