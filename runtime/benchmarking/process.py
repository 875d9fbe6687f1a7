"""Running a job in a fresh Python, so that its start-up and memory are its own and its crash harms no other."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .job import JOB_FILE, OUTCOME_FILE, Job, Outcome

# multiprocessing would run the caller's script again, and `-m` would need cckd to be installed. This finds the same
# source and the same libraries as the caller did, wherever they are.
_START = """\
import sys
folder, started, source, *sys.path[:] = sys.argv[1:]
sys.modules["cckd"] = type(sys)("cckd")
sys.modules["cckd"].__path__ = [source]
from cckd.runtime.benchmarking.worker import main
main(folder, float(started))
"""
_SOURCE = Path(os.path.abspath(__file__)).parents[2]


def run_job(job: Job, timeout_s: float) -> Outcome:
    """Return the job's outcome, which is "failed" if its process dies or outlasts `timeout_s`."""
    with tempfile.TemporaryDirectory(prefix="cckd-") as folder:
        Path(folder, JOB_FILE).write_bytes(pickle.dumps(job))
        log, result = Path(folder, "log"), Path(folder, OUTCOME_FILE)
        command = [sys.executable, "-c", _START, folder, str(time.monotonic()), str(_SOURCE), *map(str, sys.path)]
        try:
            with log.open("wb") as output:
                code = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=timeout_s
                ).returncode
        except subprocess.TimeoutExpired:
            return Outcome(status="failed", reason=f"Stopped after {timeout_s:.0f} s. If it is slow, raise --timeout.")
        if code == 0 and result.exists():
            return pickle.loads(result.read_bytes())
        return Outcome(status="failed", reason=crash_reason(code, log.read_bytes()))


def crash_reason(code: int, output: bytes) -> str:
    """Say how a process ended, with the last line that it printed."""
    cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
    last_lines = output.decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([f"Crashed ({cause})", *last_lines])
