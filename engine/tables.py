"""Writing CSV."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    csv.writer(file, lineterminator="\n").writerows(
        [
            f"'{cell}" if type(cell) is str and cell.startswith(_FORMULA_MARKS) else cell
            for cell in row
        ]
        for row in rows
    )
