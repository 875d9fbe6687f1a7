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
    #: The variant to prefer, as "backend/precision". Empty takes the fastest that is within the budget.
    default: str = ""
    #: False leaves out the repairs that change a file's speed or size, and the slow one after them.
    all_repairs: bool = True
    calibration_images: Count = 256
    finetune_steps: Count = 200
    seed: Whole = 0
