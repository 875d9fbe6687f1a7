"""The manifest: all that is needed to use a bundle."""

from __future__ import annotations

from typing import Dict, List, Optional, Sequence

import msgspec

from .preprocess import Preprocess

FORMAT = 1
MANIFEST_NAME = "manifest.json"
MAX_CLASSES = 10_000


def check_classes(classes: Sequence[str]) -> None:
    """Raise ValueError unless these can be the names of a model's outputs."""
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"a model has 1 to {MAX_CLASSES:,} classes, not {len(classes):,}")
    if len(set(classes)) < len(classes):
        raise ValueError("two classes have the same name")


class Latency(msgspec.Struct, frozen=True):
    """Percentiles of a call's time, in milliseconds."""

    p50: float
    p90: float
    p99: float


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """How a variant compared with the FP32 model on views of the validation images, at export."""

    views: int
    #: Percentage points of accuracy lost.
    drop: float
    #: The percentage of views that kept FP32's label.
    agreement: float
    #: The backend that ran the file. TensorRT's graphs are scored in ONNX Runtime.
    measured_in: str


class Repair(msgspec.Struct, frozen=True, kw_only=True):
    """The rung of the repair ladder that made an INT8 file."""

    rung: str
    ranges: str
    float_layers: List[str] = []
    #: Median latency over that of the plain INT8 file, in ms. None where the runtime could not be timed.
    latency_cost_ms: Optional[float] = None


class Variant(msgspec.Struct, frozen=True, kw_only=True):
    """One model file, for one backend at one precision."""

    backend: str
    precision: str
    #: The file to open, relative to the bundle.
    file: str
    #: The SHA-256 of that file and of each that it needs, by relative path.
    sha256: Dict[str, str]
    bytes: int
    within_budget: bool = True
    #: It was asked for as the default, so it comes first whatever its speed and its loss against FP32.
    preferred: bool = False
    #: Of an ONNX graph, as read back from the saved file. None for other formats.
    opset: Optional[int] = None
    ir_version: Optional[int] = None
    #: The type of the file's input, as NumPy names it: "uint8", "int8" or "float32".
    input_dtype: Optional[str] = None
    #: The largest difference from the source model's logits, on the images that export compared.
    logit_error: Optional[float] = None
    validation: Optional[Validation] = None
    repair: Optional[Repair] = None
    #: At batch 1 on the exporting machine. It ranks the variants, and says nothing about a board.
    latency_ms: Optional[Latency] = None

    @property
    def name(self) -> str:
        """The variant as "backend/precision"."""
        return f"{self.backend}/{self.precision}"


class Choice(msgspec.Struct, frozen=True):
    """A backend and a precision."""

    backend: str
    precision: str


class ClassScore(msgspec.Struct, frozen=True, kw_only=True):
    """How a model did on the images of one class."""

    images: int
    #: A percentage.
    accuracy: float


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    """How the source model did on the validation images, at export."""

    images: int
    #: A percentage.
    accuracy: float
    #: By class name. It shows one ruined class among many, which barely moves the total.
    per_class: Dict[str, ClassScore] = {}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The content of manifest.json."""

    format: int
    arch: str
    #: Class names, in the order of the model's outputs.
    classes: List[str]
    preprocess: Preprocess
    variants: List[Variant]
    default: Choice
    #: The accuracy that a variant may lose, in percentage points.
    budget: float
    #: The profile of the machine on which the variants were timed.
    timed_on: str
    #: Identifies the weights that were exported.
    source_sha256: str
    tools: Dict[str, str]
    #: Lets the gate see a fault that every variant shares. None where export had no labelled images.
    reference: Optional[Reference] = None
    #: The usual side of a training image before resizing, in pixels. It is a map's default tile.
    scene_size: Optional[int] = None

    def __post_init__(self) -> None:
        check_classes(self.classes)
