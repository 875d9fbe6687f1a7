"""A teacher that another run trained."""

from pathlib import Path

from msgspec.structs import replace

from ..distill.checkpoint import Card, read_card
from ..runtime.bands import Bands
from ..runtime.errors import CckdError
from .config import Config
from .run_folder import RunFolder


def lent_teacher(folder: RunFolder, config: Config) -> Path | None:
    """Return the teacher that another run trained: the run's own copy, once it has one."""
    if not config.teacher_checkpoint:
        return None
    if folder.teacher.exists():
        return folder.teacher
    path = Path(config.teacher_checkpoint)
    if not path.exists():
        raise CckdError(f"The teacher {path} does not exist. Give a timm name, or a run's teacher.safetensors.")
    return RunFolder(path).teacher if path.is_dir() else path


def adopt_teacher(config: Config, path: Path) -> Config:
    """Return the settings with this teacher's architecture, input size and bands. Other bands are an error."""
    card = read_card(path, Card)
    bands = card.preprocess.bands.numbers if isinstance(card.preprocess.bands, Bands) else ()
    if config.bands not in ((), bands):
        taken = f"the bands {','.join(map(str, bands))}" if bands else "8-bit RGB images"
        raise CckdError(f"The teacher {path} takes {taken}, and so must its student. Leave out --bands.")
    teacher = replace(config.teacher, arch=card.arch, image_size=card.preprocess.size)
    return replace(config, teacher=teacher, bands=bands)
