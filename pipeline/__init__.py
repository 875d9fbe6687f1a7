"""The command line, the recipes, and the jobs that span the other packages."""

from typing import TYPE_CHECKING

from ..runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from .comparison import compare
    from .demonstration import demo
    from .exporting import export
    from .fitting.job import fit
    from .jobs import distill, run, teacher
    from .reporting import write_report

__all__ = ["compare", "demo", "distill", "export", "fit", "run", "teacher", "write_report"]
__getattr__ = lazy_exports(
    __name__,
    {
        "comparison": ["compare"],
        "demonstration": ["demo"],
        "exporting": ["export"],
        "fitting.job": ["fit"],
        "jobs": ["distill", "run", "teacher"],
        "reporting": ["write_report"],
    },
    "train",
)
