"""Options that several commands share."""

from __future__ import annotations

import click

backend = click.option("--backend", metavar="NAME", help="onnxruntime, openvino, tflite or tensorrt.")
precision = click.option("--precision", metavar="NAME", help="fp32, fp16 or int8.")
threads = click.option("--threads", type=click.IntRange(min=1), help="Cores to use.  [default: the profile's, or all]")
profile = click.option("--profile", metavar="NAME|FILE", help="The board's profile.  [default: detected]")


def whole_numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
    """Read an option's list of numbers."""
    try:
        return [] if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a list of whole numbers with commas between them.") from None
