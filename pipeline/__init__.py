"""The command line, the recipes, and the jobs that span the other packages."""

from typing import TYPE_CHECKING

from ..runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from .comparison import compare
    from .demonstration import demo
    from .exporting import export
    from .jobs import distill, run, teacher

__all__ = ["compare", "demo", "distill", "export", "run", "teacher"]
__getattr__ = lazy_exports(
    __name__,
    {
        "comparison": ["compare"],
        "demonstration": ["demo"],
        "exporting": ["export"],
        "jobs": ["distill", "run", "teacher"],
    },
    "train",
)
