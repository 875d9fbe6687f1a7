"""`python -m cckd.runtime`: the board's commands, for a kit that is not installed."""

from .cli import main

main(prog_name="python -m cckd.runtime")
