"""Time each file of a run's bundle beside the one that its vendor's documented recipe makes of the same student.

python scripts/benchmark_export.py RUN [--memory]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import click
from peers import Peers, interleaved_ms, run_process

from cckd.export.quiet import quiet
from cckd.runtime.board import resolve_profile
from cckd.runtime.bundle import Bundle
from cckd.runtime.table import number, table


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--memory", is_flag=True, help="Instead, compare export's peak memory at 100 and 1000 calibration images."
)
def main(run: Path, memory: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        click.echo((calibration_memory if memory else latencies)(run, Path(folder)))


def latencies(run: Path, folder: Path) -> str:
    bundle, peers, rows = Bundle(run), Peers(run, folder), []
    for variant in bundle.manifest.variants:
        if variant.latency_ms is None:
            continue
        with quiet(), bundle.open(variant, resolve_profile(None)) as ours:
            calls = {"cckd": partial(ours.run, peers.pixels[0])}
            try:
                calls["vendor"], note = getattr(peers, variant.backend)(variant.precision), ""
            except RuntimeError as error:
                note = f"the vendor's file fails: {str(error)[:70]}"
            times = interleaved_ms(calls)
        ratio = times["vendor"] / times["cckd"] if "vendor" in times else None
        rows.append([variant.name, number(times["cckd"], 3), number(times.get("vendor"), 3), number(ratio), note])
    return table(("Variant", "cckd ms", "Vendor ms", "Speed-up", "Note"), rows, (0, 4))


def calibration_memory(run: Path, folder: Path) -> str:
    rows = []
    for count in ("100", "1000"):
        command = ["export", str(run), "--out", str(folder / "bundle"), "--calibration-images", count]
        seconds, peak = run_process([Path(sys.executable).with_name("cckd"), *command])
        rows.append([count, number(seconds, 0), number(peak, 0)])
    return table(("Calibration images", "Seconds", "Peak MiB"), rows)


if __name__ == "__main__":
    main()
