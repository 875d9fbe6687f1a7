"""Training: splits, models, losses, the teacher's cache and the trainer."""

from typing import TYPE_CHECKING

from ..runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from .losses.cckd import class_center_loss

__all__ = ["class_center_loss"]
__getattr__ = lazy_exports(__name__, {"losses.cckd": ["class_center_loss"]}, "train")
