"""The export job: a run's student, or a model from elsewhere, to a bundle."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..distill.checkpoint import Card, has_card, read_card
from ..distill.scaling import select_bands
from ..distill.scenes import Scenes
from ..distill.split import training_classes
from ..export.folder import check_replaceable, locked
from ..export.loading import checkpoint_source, foreign_source
from ..export.plan import plan_export
from ..export.settings import Export
from ..export.writer import write_bundle
from ..runtime.bundle import Bundle
from ..runtime.dataset import Sample, class_name, read_dataset
from ..runtime.errors import CckdError
from ..runtime.files import StrPath, convert, write_json
from ..runtime.preprocess import Preprocess
from .config import Config
from .lending import lent_teacher
from .page import add_page
from .report import Report, measure_run
from .run_folder import RunFolder

# Of a foreign model's data that has no validation part: the share that judges INT8. The rest calibrates it.
_VAL_RATIO = 0.25


def export(
    model: StrPath,
    out: StrPath | None = None,
    *,
    data: StrPath | None = None,
    arch: str | None = None,
    classes: Sequence[str] | None = None,
    image_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    crop: float | None = None,
    profile: StrPath | None = None,
    backends: Sequence[str] | None = None,
    budget: float | None = None,
    calibration_images: int | None = None,
    seed: int | None = None,
) -> Bundle:
    """Write a bundle, as `cckd export` does.

    Args:
        model: A run folder, a checkpoint of cckd's, a timm or torchvision state dict, or an FP32 ONNX file.
        out: The bundle folder. Without it, a run's own bundle and report.json are made anew.
        data: For a model file: labelled images to calibrate and validate on. Their test part is never used.
        arch, classes, image_size, mean, std, crop: For a model from elsewhere: its network, its class names in the
            order of its outputs (by default the data's, sorted), and the pre-processing that it was trained with.
        profile, backends: Narrow what is exported.
        budget: The accuracy that a variant may lose, in percentage points.
        calibration_images, seed: The size of the calibration sample, and the seed that draws it.

    Raises:
        CckdError: The model or the data is unusable, or `out` holds something other than a bundle.
    """
    path = Path(model)
    if not path.exists():
        raise CckdError(f"{model} does not exist. Give a run folder or a model file.")
    chosen = {
        "profile": profile and str(Path(profile).absolute() if Path(profile).is_file() else profile),
        "backends": backends or None,
        "budget": budget,
        "calibration_images": calibration_images,
        "seed": seed,
    }
    described = {"arch": arch, "classes": classes, "image-size": image_size, "mean": mean, "std": std, "crop": crop}
    if path.is_dir() or has_card(path):
        unwanted = described | ({"data": data} if path.is_dir() else {})
        if given := [f"--{name}" for name, value in unwanted.items() if value is not None]:
            raise CckdError(f"{model} was made by cckd and describes itself. Leave out {', '.join(given)}.")
    if path.is_dir():
        return _export_run(RunFolder(path), out, chosen)
    if data is None or out is None:
        raise CckdError(f"To export {model}, give labelled images with --data and a folder with --out.")

    settings = _settings(Export(), chosen, Path(out))
    samples = read_dataset(data)
    if has_card(path):
        source = checkpoint_source(path)
    else:
        names = [class_name(name) for name in classes] if classes else training_classes(samples)
        if len(set(names)) < len(names):
            raise CckdError(f"--classes names '{max(names, key=names.count)}' twice.")
        source = foreign_source(path, names, plan_export(settings).opset, arch, image_size, mean, std, crop)
    usable = [sample for sample in samples if sample.split != "test"]
    with Scenes(usable, [source.preprocess], Path(out), None, _VAL_RATIO, seed=0, classes=source.classes) as scenes:
        write_bundle(source, scenes, settings, Path(out))
    return Bundle(out)


def open_scenes(
    samples: Sequence[Sample],
    config: Config,
    folder: Path,
    unlabelled: Sequence[str] = (),
    disk: Path | None = None,
    sizes: Iterable[int] = (),
) -> Scenes:
    """Decode and split the images of the run in `folder`, at the sizes of both its networks and any other `sizes`.

    A lent teacher brings its own bands and scaling. The cache goes on the disk that holds `disk`, or else `folder`.
    """
    inputs, selection = [*map(Preprocess.rgb, (config.teacher.image_size, config.student.image_size, *sizes))], None
    if lent := lent_teacher(RunFolder(folder), config):
        inputs = [each.with_bands(read_card(lent, Card).preprocess.bands) for each in inputs]
    else:
        selection = select_bands([each.path for each in samples], config.bands)
    ratios = config.train_ratio, config.val_ratio
    return Scenes(
        samples, inputs, disk or folder, *ratios, seed=config.seed, unlabelled=unlabelled, selection=selection
    )


def export_and_report(folder: RunFolder, config: Config, scenes: Scenes, preparation_seconds: float = 0) -> Report:
    """Export a run's student into its folder, score everything on the test split, and write both reports."""
    start = time.perf_counter()
    write_bundle(checkpoint_source(folder.student), scenes, config.export, folder.bundle)
    return write_reports(folder, config, scenes, time.perf_counter() - start, preparation_seconds)


def write_reports(
    folder: RunFolder, config: Config, scenes: Scenes, export_seconds: float, other_seconds: float
) -> Report:
    """Score a run that has its bundle on the test split, and write report.json and the page."""
    folder.report.unlink(missing_ok=True)
    folder.page.unlink(missing_ok=True)
    report = measure_run(folder, config, scenes, export_seconds, other_seconds)
    write_json(folder.report, report)
    add_page(folder, scenes)
    return report


def _export_run(folder: RunFolder, out: StrPath | None, chosen: Mapping[str, object]) -> Bundle:
    config = folder.read_config()
    if not folder.student.exists():
        raise CckdError(f"{folder.path} has no student yet. Run: cckd distill {shlex.quote(str(folder.path))}")
    target = Path(out) if out else folder.bundle
    config = replace(config, export=_settings(config.export, chosen, target))
    with open_scenes(read_dataset(folder.split), config, folder.path, disk=target) as scenes:
        folder.check_data(scenes, [folder.student])
        if target.resolve() == folder.bundle.resolve():
            with locked(folder.path):
                export_and_report(folder, config, scenes)
        else:
            write_bundle(checkpoint_source(folder.student), scenes, config.export, target)
    return Bundle(target)


def _settings(base: Export, chosen: Mapping[str, object], out: Path) -> Export:
    """Apply the user's choices, and refuse at once what export would refuse later."""
    if chosen["profile"] not in (None, base.profile):  # The run's backends were chosen for another board.
        base = replace(base, backends=())
    table = msgspec.to_builtins(base) | {name: value for name, value in chosen.items() if value is not None}
    settings = convert(table, Export, "the options")
    plan_export(settings)
    check_replaceable(out)
    return settings
