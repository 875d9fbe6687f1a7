"""The `report` job: report.html for a folder that `run` or `compare` has finished."""

import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..export.folder import locked
from ..runtime.dataset import read_dataset
from ..runtime.errors import CckdError
from ..runtime.files import StrPath
from .exporting import open_scenes
from .page import require_libraries, write_page
from .page.boards import read_board
from .run_folder import RunFolder


def write_report(run: StrPath, devices: StrPath | Sequence[StrPath] = ()) -> Path:
    """Write report.html anew and return its path, as `cckd report` does.

    Args:
        run: The folder of `run` or of `compare`. Its images must still be where split.csv says.
        devices: Files that `cckd benchmark --json` wrote on boards, for this run's student.

    Raises:
        CckdError: The run is unfinished, its data has changed, or a file is no benchmark of this student.
        UnavailableError: The extra `report` is not installed.
    """
    require_libraries()
    folder = RunFolder(run)
    config = folder.read_config()
    if not folder.report.exists() and not folder.comparison.exists():
        step = "export" if folder.student.exists() else "distill"
        raise CckdError(f"{folder.path} has no results yet. Run: cckd {step} {shlex.quote(str(folder.path))}")
    boards = [read_board(path, folder) for path in ([devices] if isinstance(devices, str | PathLike) else devices)]
    with locked(folder.path), open_scenes(read_dataset(folder.split), config, folder.path) as scenes:
        folder.check_data(scenes, folder.students())
        write_page(folder, scenes, boards)
    return folder.page
