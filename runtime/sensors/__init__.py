"""Power, temperature and clocks, one module a source. They only read, and what they cannot read is None."""

from .monitor import Monitor, open_sensors
from .nvpmodel import power_mode
from .reading import Reading, Sensor

__all__ = ["Monitor", "Reading", "Sensor", "open_sensors", "power_mode"]
