"""What the training and export commands share."""

from collections.abc import Callable
from typing import Any

import click

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


_COUNT = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

no_pretrained = click.option("--no-pretrained", is_flag=True, help="Start from random weights, and download nothing.")
exporting = _together(
    click.option("--profile", metavar="NAME|FILE", help="Export only what this board runs.  [default: every format]"),
    click.option("--backend", "backends", metavar="NAME", multiple=True, help="Export only this format. Repeatable."),
    click.option("--budget", type=float, metavar="POINTS", help="The accuracy that INT8 may cost.  [default: 0.5]"),
)
training = _together(
    click.option("--recipe", metavar="NAME", help="quick, best or paper.  [default: quick]"),
    click.option("--config", metavar="FILE.toml", help="Settings that override the recipe's."),
    click.option("--teacher", metavar="ARCH|CHECKPOINT", help="A timm name, or another run's teacher.safetensors."),
    click.option("--student", metavar="ARCH", help="A timm name, or a cut such as resnet18,blocks=2-2-2."),
    click.option("--method", metavar="NAME[+NAME]", help="none, a loss such as kd or cckd, or a sum such as cckd+kd."),
    click.option("--unlabelled", metavar="FOLDER", help="More images for the student, which the teacher labels."),
    click.option("--bands", metavar="N,N,...", help="The bands to use, counted from 1, such as 4,3,2 or 1-13."),
    no_pretrained,
    click.option("--student-from-scratch", is_flag=True, help="Start the student alone from random weights."),
    click.option("--epochs", type=_COUNT, metavar="N", help="The student's epochs."),
    click.option("--teacher-epochs", type=_COUNT, metavar="N", help="The teacher's epochs."),
    click.option(
        "--train-ratio", type=_SHARE, metavar="SHARE", help="The share not held out for the test.  [default: 0.8]"
    ),
    click.option("--image-size", type=_COUNT, metavar="N", help="The student's input, in pixels a side."),
    click.option("--teacher-image-size", type=_COUNT, metavar="N", help="The teacher's input."),
    click.option(
        "--seed", type=click.IntRange(min=0), metavar="N", help="Seeds the split and the training.  [default: 0]"
    ),
    exporting,
)
out = click.option("--out", required=True, metavar="RUN", help="The run folder. Repeating a command resumes it.")
