"""Accuracy, speed, memory and power of a bundle's variants on this machine."""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .run import benchmark
    from .tables import VARIANT_HEADERS, format_benchmark, model_row, variant_rows, variant_table

__all__ = ["VARIANT_HEADERS", "benchmark", "format_benchmark", "model_row", "variant_rows", "variant_table"]
# The worker imports this package too, and whatever it imports counts towards a variant's cold start.
__getattr__ = lazy_exports(
    __name__,
    {
        "run": ["benchmark"],
        "tables": ["VARIANT_HEADERS", "format_benchmark", "model_row", "variant_rows", "variant_table"],
    },
)
