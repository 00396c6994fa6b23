"""A transition matrix on one sheet of an Excel workbook."""

import io
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from engine.readers.cells import Row
from engine.readers.delimited import Table, probabilities, table_rows
from engine.readers.text import opened


def read_workbook(path: Path) -> Table:
    """Return the matrix and its labels, laid out as in delimited text."""
    from openpyxl import load_workbook

    with opened(path) as stream:
        try:
            book = load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
            sheets = {sheet.title: rows for sheet in book.worksheets if (rows := _rows(sheet))}
        except (BadZipFile, KeyError, SyntaxError) as error:
            raise ValueError(f"cannot read the workbook ({error}); save it as .xlsx") from None
    if len(sheets) > 1:
        raise ValueError(
            f"the sheets {', '.join(map(repr, sheets))} all hold data; "
            "save the matrix in a workbook of its own, or as CSV"
        )
    return probabilities(next(iter(sheets.values()), []))


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs record a wrong extent, which would cut the table
    records = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
    return table_rows(enumerate(records, 1))
