"""From a trained model to a bundle: convert, calibrate, repair, verify. Also the size table and board kits."""

from typing import TYPE_CHECKING

from ..runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from .kit import pack
    from .sizes import format_sizes, size

__all__ = ["format_sizes", "pack", "size"]
__getattr__ = lazy_exports(__name__, {"kit": ["pack"], "sizes": ["format_sizes", "size"]}, "train")
