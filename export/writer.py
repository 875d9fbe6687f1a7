"""Writing a bundle: every variant converted, read back, run and judged, and only then put in place."""

import importlib.metadata
import logging
import shutil
from pathlib import Path

from msgspec.structs import replace

from ..distill.scaling import usual_side
from ..distill.scenes import Scenes
from ..runtime.board import resolve_profile
from ..runtime.bundle import ranked
from ..runtime.errors import CckdError
from ..runtime.files import sha256_file, write_json
from ..runtime.manifest import FORMAT, MANIFEST_NAME, Choice, Manifest, Variant
from .calibration import Calibration
from .folder import staged
from .formats import Exporter, NoConverterError, UnsupportedError, exporter_class
from .judge import Judge, expected_loss
from .plan import plan_export
from .repair.ladder import Ladder
from .settings import Export
from .source import FloatModel, Source

log = logging.getLogger(__name__)

_TOOLS = ("cckd", "torch", "timm", "onnx", "onnxruntime", "pillow")


def write_bundle(source: Source, scenes: Scenes, settings: Export, out: Path, judge: Judge | None = None) -> Manifest:
    """Export `source` to the folder `out`, which is replaced if it is a bundle. Only train and val images are read.

    A caller that has a `judge` of this source spares the work of making another.
    """
    plan = plan_export(settings)
    for reason in plan.skipped:
        log.warning("Not exported: %s", reason)
    calibration = Calibration(scenes, source.preprocess.size, settings.calibration_images, settings.seed)
    plain = FloatModel(source.model, calibration, plan.opset)
    with staged(out) as (folder, scratch):
        judge = judge or Judge(source, scenes, scratch)
        ladder = Ladder(plain, judge, settings, scratch)
        variants, tools = [], list(_TOOLS)
        for backend, precisions in plan.precisions.items():
            log.info("Exporting %s: %s", backend, ", ".join(precisions))
            exporter = exporter_class(backend)(plain, plan.profile)
            try:
                variants += [_write_variant(exporter, folder, backend, each, judge, ladder) for each in precisions]
            except UnsupportedError as error:
                if settings.backends or (plan.profile and not isinstance(error, NoConverterError)):
                    raise
                log.warning("Not exported: %s", error)
                shutil.rmtree(folder / backend)
            else:
                tools += exporter.libraries

        if not variants:
            raise CckdError(f"{source.arch} can be exported to none of: {', '.join(plan.precisions)}.")
        variants = [_judged(variant, folder, judge, settings) for variant in variants]
        here = resolve_profile(None)
        sound = ranked(variants, plan.profile or here, here.name)
        if not sound:
            raise CckdError(f"No variant is within the budget of {settings.budget} points. Export an FP32 one too.")
        manifest = Manifest(
            format=FORMAT,
            arch=source.arch,
            classes=source.classes,
            preprocess=source.preprocess,
            variants=variants,
            default=Choice(sound[0].backend, sound[0].precision),
            budget=settings.budget,
            timed_on=here.name,
            source_sha256=source.sha256,
            tools={name: importlib.metadata.version(name) for name in tools},
            reference=judge.reference,
            scene_size=usual_side([scenes.samples[index].path for index in scenes.train], scenes.bands),
        )
        write_json(folder / MANIFEST_NAME, manifest)
    return manifest


def _write_variant(
    exporter: Exporter, folder: Path, backend: str, precision: str, judge: Judge, ladder: Ladder
) -> Variant:
    path = folder / backend / f"model.{precision}{exporter.suffix}"
    path.parent.mkdir(exist_ok=True)
    repair = validation = logit_error = None
    if precision == "int8":
        repair, validation = ladder.climb(backend, exporter, path)
    else:
        exporter.write_float(path, precision)
        logit_error = judge.logit_error(backend, path, precision)
        if precision == "fp16":
            validation = judge.validate(backend, path, precision)
    files = sorted(path.parent.glob(f"model.{precision}.*"))
    return Variant(
        backend=backend,
        precision=precision,
        file=path.relative_to(folder).as_posix(),
        sha256={each.relative_to(folder).as_posix(): sha256_file(each) for each in files},
        bytes=sum(each.stat().st_size for each in files),
        logit_error=logit_error,
        validation=validation,
        repair=repair,
        **exporter.describe(path, precision),
    )


def _judged(variant: Variant, folder: Path, judge: Judge, settings: Export) -> Variant:
    """Add the verdict and the latency. Timing waits until all is converted, so that the variants meet one load."""
    budget, preferred = settings.budget, variant.name == settings.default
    within_budget = not variant.validation or expected_loss(variant.validation) <= budget
    if not within_budget and not preferred:
        log.warning(
            "%s is over the budget of %s points. It is in the bundle, but never the default.", variant.name, budget
        )
    runs_here = exporter_class(variant.backend).scored_in == variant.backend
    latency = judge.latency(variant.backend, folder / variant.file, variant.precision) if runs_here else None
    return replace(variant, within_budget=within_budget, preferred=preferred, latency_ms=latency)
