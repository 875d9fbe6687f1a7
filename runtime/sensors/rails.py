"""Which of a Jetson's rails add up to its power. The others lie inside those, and would count twice."""

from __future__ import annotations

from functools import lru_cache
from typing import Mapping, Sequence

from ...profiles import profile_names
from ..board import resolve_profile
from .reading import Reading

# Thor does not always report its input rail, and these three miss a part of it.
_THOR_WITHOUT_VIN = ["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"]


def total_power(sensor: str, rails_mw: Mapping[str, float], preferred: Sequence[str] = ()) -> Reading:
    """Add up the `preferred` rails if all are present, and otherwise those of a known board."""
    for names in (preferred, *_known_totals(), _THOR_WITHOUT_VIN):
        if names and all(name in rails_mw for name in names):
            total_mw = sum(rails_mw[name] for name in names)
            if total_mw > 0:
                caveat = " (a lower bound)" if names == _THOR_WITHOUT_VIN else ""
                return Reading(power_w=total_mw / 1000, power_source=f"{sensor} {'+'.join(names)}{caveat}")
    return Reading()


@lru_cache(maxsize=None)
def _known_totals() -> list[list[str]]:
    return [resolve_profile(name).power_rails for name in profile_names()]
