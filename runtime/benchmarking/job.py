"""The messages between a benchmark and the process that runs one variant."""

from __future__ import annotations

from typing import List, Literal, Optional, Tuple

import msgspec

from ...profiles import Profile
from ..manifest import Latency, Variant
from ..results import Runtime, Status, Throughput

# Pickled, in a private folder: JSON cannot hold a file name that is not UTF-8.
JOB_FILE = "job.pickle"
OUTCOME_FILE = "outcome.pickle"


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """What to measure."""

    bundle: str
    variant: Variant
    profile: Profile
    threads: Optional[int]
    #: Each includes the one before: open the model; label the images; time the model; measure all the rest.
    depth: Literal["open", "label", "quick", "full"]
    paths: List[str]
    seconds: float
    batch_sizes: Tuple[int, ...]
    sustained_s: float


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """A stretch of timed calls. Its ends are in `time.monotonic()`, which all processes share."""

    start: float
    end: float
    runs: int
    mean_ms: float
    latency_ms: Latency


class Outcome(msgspec.Struct, kw_only=True):
    """What came of a job."""

    status: Status = "ok"
    reason: Optional[str] = None
    runtime: Optional[Runtime] = None
    threads: Optional[int] = None
    #: The class index given to each image.
    labels: Optional[List[int]] = None
    model: Optional[Timing] = None
    cold_start_ms: Optional[float] = None
    file_to_label_ms: Optional[Latency] = None
    peak_memory_mb: Optional[float] = None
    throughput: Optional[List[Throughput]] = None
    sustained: List[Timing] = []
