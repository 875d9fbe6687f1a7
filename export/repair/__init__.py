"""Repairing an INT8 model that loses too much accuracy."""
