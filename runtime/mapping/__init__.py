"""Classifying a large raster tile by tile, and saving the result for a GIS."""

from .areas import ClassArea, format_areas
from .job import MapResult, map_raster

__all__ = ["ClassArea", "MapResult", "format_areas", "map_raster"]
