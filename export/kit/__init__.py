"""A kit: one archive with all that a board needs to run, measure and check a bundle."""

from .packing import pack, pack_probes, probe_target

__all__ = ["pack", "pack_probes", "probe_target"]
