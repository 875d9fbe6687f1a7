"""What the training and export commands print."""

import os
from typing import TYPE_CHECKING

import click

from ...runtime.errors import CckdError
from ...runtime.files import StrPath

if TYPE_CHECKING:
    from ...distill.checkpoint import Card


def show_report(run: StrPath) -> None:
    """Print a run's table. It is an error if the default variant failed when it was measured."""
    from ..report import format_report, read_report
    from ..run_folder import RunFolder

    folder = RunFolder(run)
    report = read_report(folder)
    _show(format_report(report, folder))
    show_page(run)
    if report.default_variant.status == "failed":
        raise CckdError(f"The default variant failed: {report.default_variant.not_run}")


def show_page(run: StrPath) -> None:
    """Say where the page is, if there is one."""
    from ..run_folder import RunFolder

    if (page := RunFolder(run).page).exists():
        _show(f"To see the report, open {page}")


def show_card(card: Card, next_command: str) -> None:
    """Print the outcome of one stage of training."""
    _show(
        f"{card.arch}: {len(card.history)} epochs in {card.seconds:.0f} s, "
        f"last validation accuracy {card.history[-1].val_accuracy:.2f}%. Next: {next_command}"
    )


def _show(text: str) -> None:
    """Print once, also when `torchrun` has started several processes."""
    if os.environ.get("RANK", "0") == "0":
        click.echo(text)
