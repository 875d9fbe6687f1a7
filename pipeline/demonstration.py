"""The demo: the whole job in a few minutes."""

from pathlib import Path

from ..runtime.dataset import read_dataset
from ..runtime.files import StrPath
from .jobs import run
from .report import Report
from .synthetic import generate_scenes

# How many passes over this many images each network gets. A larger set gets fewer epochs.
_IMAGES, _TEACHER_EPOCHS, _STUDENT_EPOCHS = 2000, 3, 6


def demo(out: StrPath = "runs/demo", data: StrPath | None = None, no_pretrained: bool = False) -> Report:
    """Do a short `run` on `data`, as `cckd demo` does. Without data, scenes are generated beside `out`."""
    if data is None:
        data = Path(f"{Path(out).absolute()}-scenes")
        generate_scenes(data)
    share = min(_IMAGES / len(read_dataset(data)), 1)
    epochs, teacher_epochs = (max(round(each * share), 1) for each in (_STUDENT_EPOCHS, _TEACHER_EPOCHS))
    return run(
        data,
        out,
        epochs=epochs,
        teacher_epochs=teacher_epochs,
        image_size=96,
        teacher_image_size=96,
        no_pretrained=no_pretrained,
    )
