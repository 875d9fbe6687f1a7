"""Draw the front of one or more searches as an SVG file, with other models on it.

Every RUN adds its default variant's test accuracy, and one that `cckd fit` made adds its candidates too.
Run this on the machine that the runs were timed on.

\b
python scripts/draw_front.py RUN... --out front.svg --paper resnet18=95.36 --paper mobilenetv2_100=92.62
"""

import base64
import tempfile
from pathlib import Path

import click

from cckd.export.plan import plan_export
from cckd.export.probes import write_index, write_probes
from cckd.export.settings import Export
from cckd.pipeline.fitting.record import read_search
from cckd.pipeline.page.front import draw_front
from cckd.pipeline.report import read_report
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime.files import write_atomic
from cckd.runtime.machine import cpu_name
from cckd.runtime.probing import probe

_PAPER_SIZE, _PAPER_VARIANT = 224, "onnxruntime/fp32"


@click.command(help=__doc__)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--out", required=True, metavar="FILE.svg")
@click.option("--paper", multiple=True, metavar="ARCH=ACCURACY", help="A published student, timed at 224 px in FP32.")
def main(runs: tuple[str, ...], out: str, paper: tuple[str, ...]) -> None:
    folders = list(map(RunFolder, runs))
    searches = [search for folder in folders if (search := read_search(folder)) and search.winner]
    if not searches or any(search.device.cpu != cpu_name() for search in searches):
        raise click.UsageError("Give at least one finished search, and only searches that this machine timed.")
    others = {}
    for folder in folders:
        report, search = read_report(folder), read_search(folder)
        shipped = report.default_variant
        if shipped.latency_ms and shipped.accuracy is not None:
            latency_ms = search.best.latency_ms if search else shipped.latency_ms.p50
            others[f"{report.student.arch}, {report.image_size} px: test"] = latency_ms, shipped.accuracy
    for arch, _, accuracy in (each.rpartition("=") for each in paper):
        if not arch or not accuracy.replace(".", "", 1).isdecimal():
            raise click.UsageError("Write --paper like resnet18=91.70.")
        others[f"The paper's {arch}, FP32: test"] = paper_ms(arch, len(report.data.classes)), float(accuracy)
    write_atomic(out, base64.b64decode(draw_front(searches, others).partition(",")[2]))


def paper_ms(arch: str, classes: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_index(folder, write_probes(folder, arch, [_PAPER_SIZE], [_PAPER_VARIANT], plan_export(Export()), classes))
        return probe(folder).files[0].latency_ms or 0


if __name__ == "__main__":
    main()
