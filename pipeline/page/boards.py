"""Reading the results that come back from boards."""

from ...runtime.bundle import Bundle
from ...runtime.errors import CckdError
from ...runtime.files import StrPath, read_json
from ...runtime.results import FORMAT, Benchmark
from ..run_folder import RunFolder


def read_board(path: StrPath, folder: RunFolder) -> Benchmark:
    """Read a benchmark's JSON file, and refuse one that measured another model than this run's student."""
    board = read_json(path, Benchmark, FORMAT, "--device takes the file that `cckd benchmark --json` writes.")
    manifest = Bundle(folder.path).manifest
    theirs, ours = f"{board.arch} at {board.image_size} px", f"{manifest.arch} at {manifest.preprocess.size} px"
    if theirs != ours:
        raise CckdError(f"{path} measured {theirs}, but the student of {folder.path} is {ours}.")
    if board.source_sha256 not in (None, manifest.source_sha256):
        raise CckdError(f"{path} measured other weights than those of the student of {folder.path}.")
    return board
