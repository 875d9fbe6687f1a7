"""What the gate found. Accuracy and agreement are percentages, and drops are percentage points."""

from __future__ import annotations

from typing import Dict, List, Literal, Optional, Tuple

import msgspec

from ..manifest import Latency

FORMAT = 1


class Check(msgspec.Struct, frozen=True):
    """One verdict, with the figures behind it."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str


def verdict(name: str, failed: bool, message: str) -> Check:
    """Make a check that ran."""
    return Check(name, "failed" if failed else "passed", message)


class Device(msgspec.Struct, frozen=True, kw_only=True):
    """The machine. Latencies are comparable only where all of this is equal."""

    profile: str
    cpu: str
    cpu_features: List[str]
    cores: int


class Runtime(msgspec.Struct, frozen=True, kw_only=True):
    """What really ran a variant."""

    version: str
    provider: str
    precision: str
    threads: int


class Flip(msgspec.Struct, frozen=True, kw_only=True):
    """An image that a variant labels otherwise than FP32 does."""

    path: str
    label: str
    fp32: str
    variant: str


class VariantResult(msgspec.Struct, kw_only=True):
    """One variant's figures and checks. A figure that was not measured is None."""

    name: str
    bytes: int
    #: Why there are no figures.
    not_run: Optional[str] = None
    runtime: Optional[Runtime] = None
    accuracy: Optional[float] = None
    #: None for a class with no images.
    class_accuracy: Dict[str, Optional[float]] = {}
    drop: Optional[float] = None
    drop_interval: Optional[Tuple[float, float]] = None
    agreement: Optional[float] = None
    #: The class that lost most against FP32, where any lost.
    worst_class: Optional[str] = None
    worst_class_drop: Optional[float] = None
    flips: List[Flip] = []
    latency_ms: Optional[Latency] = None
    checks: List[Check] = []

    @property
    def status(self) -> str:
        """One of "passed", "failed" and "not run"."""
        if any(check.status == "failed" for check in self.checks):
            return "failed"
        return "not run" if self.not_run else "passed"


class GateResult(msgspec.Struct, kw_only=True):
    """The outcome of `check`. It is true only if the gate passed."""

    format: int = FORMAT
    passed: bool
    images: int
    device: Device
    #: The FP32 variant that the others were compared with.
    reference: Optional[str]
    variants: List[VariantResult]
    #: Checks of the bundle as a whole.
    checks: List[Check]
    notes: List[str]

    def __bool__(self) -> bool:
        return self.passed

    def all_checks(self) -> list[tuple[str, Check]]:
        """List every check, after its variant's name or "bundle"."""
        own = [(variant.name, check) for variant in self.variants for check in variant.checks]
        return own + [("bundle", check) for check in self.checks]
