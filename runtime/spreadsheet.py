"""CSV text in which a name stays a name when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import re
from typing import Iterable

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    """Lay out rows as CSV, with an apostrophe before each cell that looks like a formula."""
    text = io.StringIO()
    guarded = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def unguarded(cell: str) -> str:
    """Take off the apostrophe that `csv_text` added."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
