"""Time a run's default variant in turns with ResNet-18 at 224 px, as ONNX Runtime's default recipe quantizes it.

python scripts/benchmark_fit.py RUN
"""

import tempfile
from functools import partial
from pathlib import Path

import click
from peers import Peers, interleaved_ms

from cckd.distill.network import create_network
from cckd.export.quiet import quiet
from cckd.pipeline.report import read_report
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime.board import resolve_profile
from cckd.runtime.bundle import Bundle
from cckd.runtime.dataset import read_dataset
from cckd.runtime.preprocess import load_image
from cckd.runtime.table import number, table


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
def main(run: Path) -> None:
    bundle, report, profile = Bundle(run), read_report(RunFolder(run)), resolve_profile(None)
    manifest, shipped = bundle.manifest, report.default_variant
    (variant,) = bundle.variants(shipped.backend, shipped.precision)
    image = load_image(read_dataset(run / "split.csv")[0].path, manifest.preprocess)[None]
    resnet = create_network("resnet18.tv_in1k", len(manifest.classes), 224, True, manifest.preprocess.bands).eval()
    with tempfile.TemporaryDirectory() as folder, quiet(), bundle.open(variant, profile) as ours:
        peer = Peers(run, Path(folder), resnet).onnxruntime("int8")
        times = interleaved_ms({"peer": peer, "ours": partial(ours.run, image)})
    rows = [
        ["resnet18 at 224 px", "ONNX Runtime's default INT8", number(times["peer"], 3), "", ""],
        [
            *(f"{manifest.arch} at {report.image_size} px", variant.name, number(times["ours"], 3)),
            *(number(times["peer"] / times["ours"]), number(shipped.accuracy)),
        ],
    ]
    click.echo(table(("Model", "Variant", "p50 ms", "Speed-up", "Test accuracy %"), rows, (0, 1)))


if __name__ == "__main__":
    main()
