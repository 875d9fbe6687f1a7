"""`cckd export`."""

from collections.abc import Callable
from typing import Any

import click

from . import options
from .output import show_report


def _listed(kind: type) -> Callable[[str], list[Any]]:
    return lambda text: [kind(part) for part in text.split(",")]


@click.command("export")
@click.argument("model", metavar="RUN|MODEL")
@click.option("--out", metavar="BUNDLE", help="The bundle folder.  [default: the run's own]")
@options.exporting
@click.option("--calibration-images", type=int, metavar="N", help="How many training images calibrate.  [default: 256]")
@click.option("--seed", type=int, metavar="N", help="Draws the calibration images.  [default: 0]")
@click.option("--data", metavar="DATA", help="For a MODEL: labelled images to calibrate and validate on.")
@click.option("--arch", metavar="ARCH", help="For a MODEL: its name in timm or torchvision.")
@click.option(
    "--classes", type=_listed(str), metavar="A,B,...", help="Its classes in order.  [default: DATA's, sorted]"
)
@click.option("--image-size", type=int, metavar="N", help="Its input, in pixels a side.  [default: 224]")
@click.option("--mean", type=_listed(float), metavar="R,G,B", help="Its mean, for pixels from 0 to 1.")
@click.option("--std", type=_listed(float), metavar="R,G,B", help="Its standard deviation, likewise.")
@click.option("--crop", type=float, metavar="SHARE", help="Its centre crop, such as 0.875.  [default: the whole image]")
def command(model: str, out: str | None, **chosen: Any) -> None:
    """Write a bundle from a run, or from your own model.

    MODEL is a timm or torchvision state dict, a safetensors file, or an FP32 ONNX classifier.
    """
    from ...export.summary import format_manifest
    from .. import export

    bundle = export(model, out, **chosen)
    if out is None:
        show_report(model)
    else:
        click.echo(format_manifest(bundle))
