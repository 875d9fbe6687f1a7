"""`cckd predict`."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

from ..errors import CckdError, ImageError
from . import options


@click.command("predict")
@click.argument("bundle")
@click.argument("paths", nargs=-1, required=True)
@options.backend
@options.precision
@options.threads
@options.profile
def command(bundle: str, paths: tuple[str, ...], **choices: Any) -> None:
    """Label images, or folders of them: one JSON line each."""
    from ..classifier import predict

    labelled = failed = 0
    for result in predict(bundle, paths, **choices):
        if isinstance(result, ImageError):
            failed += 1
            click.echo(f"Error: {result}", err=True)
        else:
            labelled += 1
            line = {"path": result.path, "label": result.label, "score": round(result.score, 6)}
            sys.stdout.write(json.dumps(line, ensure_ascii=False) + "\n")
    if failed:
        raise CckdError(f"{failed} of {labelled + failed} files could not be read.")
    if not labelled:
        raise CckdError(f"No images in {', '.join(paths)}.")
