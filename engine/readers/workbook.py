"""One sheet of an Excel workbook, as delimited text."""

import csv
import io
import warnings
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from engine.readers.fields import is_number
from engine.readers.text import opened, parsing


def sheet_as_text(path: Path) -> str:
    """Return the one sheet with a table, with tabs, and each row on the line of its number."""
    from openpyxl import load_workbook

    errors = BadZipFile, KeyError, SyntaxError
    with opened(path) as stream, parsing("the workbook", "save it as .xlsx", *errors):
        book = load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
        read = {sheet.title: _rows(sheet) for sheet in book.worksheets}
    sheets = {name: rows for name, rows in read.items() if any(map(any, rows))}
    tables = [name for name, rows in sheets.items() if any(any(map(is_number, r)) for r in rows)]
    if len(tables) > 1:
        raise ValueError(
            f"the sheets {', '.join(map(repr, tables))} all hold numbers; "
            "save the one that you mean in a workbook of its own, or as CSV"
        )
    if not tables and len(sheets) != 1:  # a lone sheet may list names alone
        raise ValueError("the workbook has no rows of numbers; put the table on its only sheet")
    name = (tables or list(sheets))[0]
    if len(sheets) > 1:
        warnings.warn(f"read the sheet {name!r}, the only one with numbers", stacklevel=5)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(sheets[name])
    return text.getvalue()


def _rows(sheet: Any) -> list[list[str]]:
    """Return the rows, all of one length."""
    sheet.reset_dimensions()  # some programs record a wrong extent, which would cut the table
    rows = [["" if c is None else " ".join(str(c).split()) for c in row] for row in sheet.values]
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]
