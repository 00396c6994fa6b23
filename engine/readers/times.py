"""A column of meeting times in delimited text, as R, pandas and spreadsheets write one."""

import re
from pathlib import Path

import numpy as np

from engine.data.weights import as_number
from engine.readers.fields import is_text, refuse_thousands
from engine.readers.table import Options, Table, parse_table
from engine.readers.text import read_text
from engine.support.errors import prefixed


def read_times(path: Path, column: str | None = None) -> np.ndarray:
    """Return the numbers of the file's one column, or of the one with this name or number.

    A row with no time may be a run that did not meet, so it is refused and never passed over.
    """
    with prefixed(f"{path}: "):
        # pandas writes a lone missing value as "".
        text = re.sub(r'(?m)^""$(?!\n"?[A-Za-z])', "NA", read_text(path))
        table = parse_table(text, Options(header=True if column == "0" else None))
        rows = table.body
        is_bare = not table.above and column is None
        if is_bare and rows[0].cells == ["0"] and len(rows) > 1:
            raise ValueError(
                f"line {rows[0].line} is 0, which may be a time or the header that pandas writes; "
                "pass --column 1 if it is a time, or --column 0 if it is the header"
            )
        if len(rows) == 1 and not table.above and is_text(rows[0].cells[0]):
            raise ValueError("the file holds no times; write one on each line")
        if is_bare and len(rows) == 1:  # all on one line
            cells = [(rows[0].line, cell) for cell in rows[0].cells]
        else:
            place = _place(table, column)
            cells = [(line, "".join(row[place : place + 1])) for line, row in rows]
        if table.width == 1:
            lines = enumerate(text.split("\n")[: rows[-1].line], 1)
            cells += [(at, "") for at, line in lines if at > rows[0].line and not line.strip()]
            if len(table.above) > 1 and table.above[-2].line + 1 == table.above[-1].line:
                cells.insert(0, (table.above[-1].line, table.above[-1].cells[0]))
        refuse_thousands(cells)
        times = np.array([as_number(cell) for _, cell in cells])
        if np.isnan(times).any():
            line, cell = cells[np.isnan(times).argmax()]
            raise ValueError(f"line {line} has {cell[:40]!r}; write a time, or Inf for no meeting")
        return times


def _place(table: Table, column: str | None) -> int:
    """Return the column of the times. R's row names have no name, or no cell in the header."""
    header = table.comment or table.header
    names = [""] * (table.width - len(header)) + header if header else []
    named = list(filter(None, names)) or [str(i + 1) for i in range(table.width)]
    if long := next((row for row in table.body if len(row.cells) > table.width), None):
        raise ValueError(f"line {long.line} has more cells than the first row of times")
    if column is None and len(named) > 1 and table.width > 1:
        raise ValueError(f"there are several columns; pass --column with one of {', '.join(named)}")
    return table.find("--column", [column or named[0]], names)[0]
