"""The `cckd` command: the training and export commands, with the board's mounted beside them."""

import click

from ..runtime.cli import BOARD_COMMANDS, Commands

_OWN = {
    name: f"{__package__}.commands.{name}"
    for name in ("demo", "run", "teacher", "distill", "export", "compare", "fit", "report", "size", "pack")
}

main = click.version_option(package_name="cckd", prog_name="cckd")(
    Commands(_OWN | BOARD_COMMANDS, help="From labelled scenes to a small, measured INT8 model on the device.")
)
