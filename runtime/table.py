"""Tables for people."""

from __future__ import annotations

from typing import Iterable, Sequence

from tabulate import tabulate


def number(value: float | None, digits: int = 2) -> str:
    """Format a figure. What was not measured is n/a, never 0."""
    return "n/a" if value is None else f"{value:,.{digits}f}"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int] = (0,)) -> str:
    """Lay out formatted cells: text to the left, figures to the right."""
    cells = list(rows)
    align = ["left" if column in text_columns else "right" for column in range(len(headers))]
    return tabulate(cells, headers, disable_numparse=True, colalign=align if cells else None)
