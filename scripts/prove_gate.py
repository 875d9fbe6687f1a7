"""Show on a real student that `cckd check`, with no bounds given, fails planted faults and passes sound re-exports.

python scripts/prove_gate.py RUN [--seeds 20]
"""

import copy
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from msgspec.structs import replace

from cckd.export.calibration import Calibration
from cckd.export.formats import exporter_class
from cckd.export.loading import checkpoint_source
from cckd.export.settings import Export
from cckd.export.source import FloatModel, Source
from cckd.export.writer import write_bundle
from cckd.pipeline.exporting import open_scenes
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime import check
from cckd.runtime.bundle import Bundle
from cckd.runtime.dataset import read_dataset
from cckd.runtime.files import sha256_file, write_json
from cckd.runtime.manifest import MANIFEST_NAME
from cckd.runtime.preprocess import Pixels
from cckd.runtime.table import number, table

BACKEND = "onnxruntime"
type Plant = Callable[[Bundle], object]


def faults(source: Source, calibration: Calibration) -> Iterator[tuple[str, Plant]]:
    """Yield ways to spoil a bundle. All but the last keep its checksums true, so only running it can tell."""

    def rewrite(change: Callable[[Any], object], sample: Calibration = calibration, also_fp32: bool = False) -> Plant:
        def plant(bundle: Bundle) -> None:
            network: Any = copy.deepcopy(source.model)
            with torch.no_grad():
                change(network)
            exporter = exporter_class(BACKEND)(FloatModel(network, sample, 17), None)
            fp32, int8 = (bundle.folder / each.file for each in bundle.manifest.variants)
            exporter.write_int8(int8, "minmax")
            if also_fp32:
                exporter.write_float(fp32, "fp32")
            variants = [
                replace(v, sha256={v.file: sha256_file(bundle.folder / v.file)}) for v in bundle.manifest.variants
            ]
            write_json(bundle.folder / MANIFEST_NAME, replace(bundle.manifest, variants=variants))

        return plant

    def calibrated_on(spoil: Callable[[Pixels], Pixels]) -> Plant:
        sample: Any = copy.copy(calibration)
        sample.batches = lambda *arguments: map(spoil, calibration.batches(*arguments))
        return rewrite(lambda _: None, sample)

    def swap_colours(network: Any) -> None:
        network.register_forward_pre_hook(lambda _, inputs: inputs[0].float()[:, [2, 1, 0]])

    def ruin_class(network: Any) -> None:
        network.body.get_classifier().bias[1] -= 8

    def rename(order: list[int]) -> Plant:
        classes = [source.classes[index] for index in order]
        return lambda bundle: write_json(bundle.folder / MANIFEST_NAME, replace(bundle.manifest, classes=classes))

    rng, count = np.random.default_rng(0), len(source.classes)
    yield "calibration on uniform noise", calibrated_on(lambda images: rng.integers(0, 256, images.shape, np.uint8))
    yield "calibration on faint noise", calibrated_on(lambda images: rng.normal(118, 4, images.shape).astype(np.uint8))
    yield "calibration on black images", calibrated_on(np.zeros_like)
    yield "BGR for RGB", rewrite(swap_colours)
    yield "BGR for RGB, in FP32 too", rewrite(swap_colours, also_fp32=True)
    yield "no division by std", rewrite(lambda network: network.scale.fill_(1 / 255))
    yield "no mean subtracted", rewrite(lambda network: network.mean.zero_())
    yield "no scaling, in FP32 too", rewrite(lambda network: network.scale.mul_(255), also_fp32=True)
    yield "one class ruined", rewrite(ruin_class)
    yield "one class ruined, in FP32 too", rewrite(ruin_class, also_fp32=True)
    yield "class names shuffled", rename(np.roll(range(count), 1).tolist())
    yield "two class names swapped", rename([1, 0, *range(2, count)])
    yield "INT8 file cut short", lambda bundle: (bundle.folder / bundle.manifest.variants[1].file).write_bytes(b"\x08")


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True))
@click.option("--seeds", default=20, type=click.IntRange(min=1), help="The number of sound re-exports.")
def main(run: str, seeds: int) -> None:
    folder, rows = RunFolder(run), []
    source = checkpoint_source(folder.student)
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_scenes(read_dataset(folder.split), folder.read_config(), folder.path) as scenes,
    ):
        sound, spoilt, baseline = (Path(scratch) / name for name in ("sound", "spoilt", "baseline.json"))
        for seed in range(seeds):
            write_bundle(source, scenes, Export(backends=(BACKEND,), seed=seed), sound)
            result: Any = check(sound, folder.split, write_baseline=baseline)
            rows.append(row(f"sound, seed {seed}", result, "pass" if result.passed else "WRONG: fail"))
        least = result.variants[0].accuracy - Export().budget
        for name, plant in faults(source, Calibration(scenes, source.preprocess.size, Export().calibration_images, 0)):
            plant(Bundle(shutil.copytree(sound, spoilt, dirs_exist_ok=True)))
            result = check(spoilt, folder.split)
            if not result.passed:
                verdict = "fail"
            elif all(each.accuracy >= least for each in result.variants):
                verdict = "pass: it costs less than the budget"
            elif check(spoilt, folder.split, baseline=baseline, max_slowdown=1e6).passed:
                verdict = "WRONG: pass"
            else:
                verdict = "fail only with a baseline"
            rows.append(row(name, result, verdict))
    click.echo(table(("Bundle", "FP32 %", "INT8 %", "Gate"), rows, (0, 3)))
    sys.exit(any(each[-1].startswith("WRONG") for each in rows))


def row(name: str, result: Any, verdict: str) -> list[str]:
    cells = [name, *(number(each.accuracy) for each in result.variants), verdict]
    click.echo("  ".join(cells), err=True)
    return cells


if __name__ == "__main__":
    main()
