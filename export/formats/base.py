"""What export knows of a format."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

from ...profiles import Profile
from ...runtime.errors import CckdError
from ..ranges import Method
from ..rounding import Grid
from ..source import FloatModel


class UnsupportedError(CckdError):
    """This model cannot be written in this format."""


class NoConverterError(UnsupportedError):
    """No model of this kind can be written in this format, whatever the board."""


class Exporter(ABC):
    """Writes one float model in one format. `profile` is None when the bundle is for no board in particular."""

    suffix: ClassVar[str]
    precisions: ClassVar[tuple[str, ...]]
    #: The backend that runs the files during export.
    scored_in: ClassVar[str]
    #: The modules that the converter needs, and the extra that installs them.
    libraries: ClassVar[tuple[str, ...]] = ()
    extra: ClassVar[str] = "train"
    #: Where its quantizer puts weights.
    grid: ClassVar[Grid] = Grid()

    def __init__(self, source: FloatModel, profile: Profile | None) -> None:
        self.source = source
        self.profile = profile

    @abstractmethod
    def write_float(self, path: Path, precision: str) -> None:
        """Write the fp32 or fp16 file."""

    @abstractmethod
    def layers(self) -> list[str]:
        """Name the layers in order. A layer is an operator with weights and those that follow it."""

    @abstractmethod
    def write_int8(self, path: Path, ranges: Method, float_layers: Collection[str] = (), draft: bool = False) -> None:
        """Write the INT8 file, leaving some layers in float. A `draft` only ranks layers, and may be rougher."""

    def write_resized(self, path: Path, original: Path) -> bool:
        """Copy a file of this model at another input size, for timing only. Return False if it must be converted."""
        return False

    def describe(self, path: Path, precision: str) -> dict[str, Any]:
        """Read a written file back, refuse it if it breaks the target's rules, and return facts for the manifest."""
        return {}
