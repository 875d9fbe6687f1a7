"""What every sensor returns, and how readings combine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from statistics import fmean
from typing import List, Optional, Sequence

import msgspec

#: Seconds between readings.
INTERVAL_S = 0.25


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """The state of the board at one moment, or over a span of time."""

    power_w: Optional[float] = None
    #: The sensor, and the rails that were added up.
    power_source: Optional[str] = None
    #: The hottest zone.
    temperature_c: Optional[float] = None
    #: The fastest core.
    cpu_mhz: Optional[float] = None
    gpu_mhz: Optional[float] = None
    gpu_load_percent: Optional[float] = None
    #: Of the whole board. A Jetson's GPU shares this memory.
    ram_used_mb: Optional[float] = None
    #: The reasons that the firmware gives for slowing down. Empty if it gives none, None if it does not tell.
    throttling: Optional[List[str]] = None


class Sensor(ABC):
    """One source of readings."""

    @abstractmethod
    def read(self) -> Reading:
        """Return what this source knows now. On a machine without the source, that is an empty reading."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever the sensor started."""


def merge(readings: Sequence[Reading]) -> Reading:
    """Join simultaneous readings: each figure comes from the first that has it."""
    return Reading(
        **{
            field: next((getattr(each, field) for each in readings if getattr(each, field) is not None), None)
            for field in Reading.__struct_fields__
        }
    )


def summarise(readings: Sequence[Reading]) -> Reading:
    """Join successive readings: the highest temperature and memory, every throttling reason, and other means."""

    def known(field: str, among: Sequence[Reading] = readings) -> list[float]:
        return [getattr(each, field) for each in among if getattr(each, field) is not None]

    def mean(values: list[float]) -> float | None:
        return round(fmean(values), 3) if values else None

    # Sources measure at different points of the board, so their watts are never averaged together.
    sources = [each.power_source for each in readings if each.power_source]
    source = max(sources, key=sources.count, default=None)
    flags = [each.throttling for each in readings if each.throttling is not None]
    return Reading(
        power_w=mean(known("power_w", [each for each in readings if each.power_source == source])),
        power_source=source,
        temperature_c=max(known("temperature_c"), default=None),
        cpu_mhz=mean(known("cpu_mhz")),
        gpu_mhz=mean(known("gpu_mhz")),
        gpu_load_percent=mean(known("gpu_load_percent")),
        ram_used_mb=max(known("ram_used_mb"), default=None),
        throttling=sorted({reason for reasons in flags for reason in reasons}) if flags else None,
    )
