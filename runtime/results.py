"""What a benchmark finds. `VariantResult` is also an entry of `variants` in a run's report.json."""

from __future__ import annotations

from typing import Dict, List, Literal, Optional

import msgspec

from .manifest import Latency
from .sensors import Reading

FORMAT = 1
#: The `reference` of a benchmark whose caller supplied the labels.
STUDENT = "student"

#: "unavailable": this machine lacks the runtime or the device. "failed": damaged, crashed, hung or gave NaN.
Status = Literal["ok", "unavailable", "failed"]


class Runtime(msgspec.Struct, frozen=True):
    """What really ran a variant."""

    version: str
    provider: str
    #: The precision of the arithmetic, which can differ from the file's.
    precision: str


class Throughput(msgspec.Struct, frozen=True):
    """The speed of the model alone at one batch size."""

    batch: int
    images_per_s: float


class Window(msgspec.Struct, frozen=True, kw_only=True):
    """One stretch of a sustained run."""

    #: When it ended, in seconds since the sustained run began.
    end_s: float
    latency_ms: Latency
    images_per_s: float
    sensors: Reading


class Sustained(msgspec.Struct, frozen=True, kw_only=True):
    """Minutes of uninterrupted inference at batch 1."""

    windows: List[Window]
    #: The last window's median latency over the first's. Above 1, the board slowed down.
    slowdown: float


class VariantResult(msgspec.Struct, frozen=True, kw_only=True):
    """One variant on one machine. What was not measured is None. Accuracy and agreement are percentages."""

    backend: str
    precision: str
    #: Relative to the bundle.
    file: str
    bytes: int
    #: Export's verdict, from the validation images.
    within_budget: bool = True
    status: Status = "ok"
    #: Why there are no figures.
    not_run: Optional[str] = None
    accuracy: Optional[float] = None
    agreement: Optional[float] = None
    #: None for a class that has no held-out image.
    class_accuracy: Optional[Dict[str, Optional[float]]] = None
    #: The model alone.
    latency_ms: Optional[Latency] = None
    #: The median latency of this backend's FP32 variant over this one's. Below 1, this one is slower.
    speedup: Optional[float] = None
    runtime: Optional[Runtime] = None
    threads: Optional[int] = None
    batch: Optional[int] = None
    #: The number of timed calls behind `latency_ms`.
    runs: Optional[int] = None
    file_to_label_ms: Optional[Latency] = None
    throughput: Optional[List[Throughput]] = None
    #: From starting Python to the first label.
    cold_start_ms: Optional[float] = None
    #: Of the whole process, at batch 1.
    peak_memory_mb: Optional[float] = None
    #: While `latency_ms` was measured.
    sensors: Optional[Reading] = None
    joules_per_image: Optional[float] = None
    sustained: Optional[Sustained] = None

    @property
    def name(self) -> str:
        """The variant as "backend/precision"."""
        return f"{self.backend}/{self.precision}"


class Device(msgspec.Struct, frozen=True, kw_only=True):
    """The machine, as it was set up."""

    profile: str
    board: Optional[str]
    system: str
    python: str
    cpu: str
    cpu_features: List[str]
    cores: int
    jetpack: Optional[int]
    l4t: Optional[str]
    power_mode: Optional[str]
    cpu_clocks_pinned: Optional[bool]


class Benchmark(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `benchmark`, and the content of its JSON file."""

    format: int = FORMAT
    arch: str
    image_size: int
    #: The manifest's, which tells whose results these are.
    source_sha256: Optional[str] = None
    device: Device
    #: The number of images that were scored.
    images: int
    #: What `agreement` compares with: "student", or a variant's name.
    reference: Optional[str]
    #: The board at rest, before the first variant.
    idle: Optional[Reading]
    variants: List[VariantResult]
    #: Why the benchmark is incomplete. The command exits with status 2 if there is any reason.
    problems: List[str]
