"""The settings of export, as a recipe's `[export]` table gives them."""

from ..distill.settings import Amount, Count, Settings, Whole


class Export(Settings, frozen=True, kw_only=True):
    """What to export, and how much accuracy it may cost."""

    #: A profile's name or file. Empty exports every format.
    profile: str = ""
    #: Empty takes all of the profile's.
    backends: tuple[str, ...] = ()
    #: In percentage points.
    budget: Amount = 0.5
    calibration_images: Count = 256
    finetune_steps: Count = 200
    seed: Whole = 0
