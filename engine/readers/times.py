"""A column of meeting times in delimited text, as R, pandas and spreadsheets write one."""

import csv
import io
import itertools
import re
from pathlib import Path

import numpy as np

from engine.readers.delimited import table_rows
from engine.readers.fields import Row, is_word, number, refuse_thousands, sniff_separator
from engine.readers.text import read_text
from engine.support.errors import prefixed


def read_times(path: Path, column: str | None = None) -> np.ndarray:
    """Return the numbers of the file's one column, or of the one with this name or number."""
    with prefixed(f"{path}: "):
        rows = _below_title(_rows(read_text(path)))
        names = None
        if rows[0].cells == ["0"] and len(rows) > 1 and column is None:
            raise ValueError(
                f"line {rows[0].line} is 0, which may be a time or the header that pandas writes; "
                "pass --column 1 if it is a time, or --column 0 if it is the header"
            )
        if _is_header(rows[0]) or rows[0].cells == [column] == ["0"]:
            names = rows.pop(0).cells
        elif len(rows) == 1 and column is None:  # all on one line
            rows = [Row(rows[0].line, [cell]) for cell in rows[0].cells]
        if not rows:
            raise ValueError("the file holds no times; write one on each line")
        width = len(rows[0].cells)
        if names and len(rows[-1].cells) == len(names):  # the first row may end in empty cells
            width = max(width, len(names))
        if width == 1:
            names = names and [" ".join(names)]
            # A missing value is then an empty line, and may be a run that did not meet.
            for row, later in itertools.pairwise(rows):
                if later.line > row.line + 1:
                    _time(Row(row.line + 1, [""]), 0, width)
        place = _place(names, width, column)
        refuse_thousands(Row(line, cells[place : place + 1]) for line, cells in rows)
        return np.array([_time(row, place, width) for row in rows])


def _rows(text: str) -> list[Row]:
    try:
        separator = sniff_separator(text.strip().rsplit("\n", 2)[-2:])
    except csv.Error:  # there is one column
        separator = ","
    # pandas writes a lone missing value as "", and it may be a run that did not meet.
    text = re.sub(r'(?m)^""$(?!\n"?[A-Za-z])', "NA", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    if not (rows := table_rows((reader.line_num, record) for record in reader)):
        raise ValueError("the file is empty; write a meeting time on each line")
    return rows


def _is_header(row: Row) -> bool:
    return any(is_word(cell) or not cell for cell in row.cells)


def _below_title(rows: list[Row]) -> list[Row]:
    """Pass over comments, and over lines of words that are set apart from the header.

    Any other word could stand for a run that did not meet, so it stays and is refused.
    """
    for at, (row, below) in enumerate(itertools.pairwise(rows)):
        is_comment = row.cells[0].startswith(("# ", "sep=")) or row.cells[0] == "#"
        set_apart = below.line > row.line + 1 or len(row.cells) < len(below.cells)
        if not (_is_header(row) and _is_header(below) and (is_comment or set_apart)):
            return rows[at:]
        if not is_comment and any(number(cell) is not None for cell in below.cells):
            return rows[at:]
    return rows[-1:]


def _place(names: list[str] | None, width: int, column: str | None) -> int:
    """Which cell of a row holds the time. R's row names have no name, or no cell in the header."""
    numbers = [str(place + 1) for place in range(width)]
    names = numbers if names is None else [""] * (width - len(names)) + names
    named = [name for name in names if name]
    if column is None and len(named) == 1:
        column = named[0]
    wanted = column or ""
    lowered = [name.casefold() for name in names]
    for name, choices in (wanted, names), (wanted, numbers), (wanted.casefold(), lowered):
        if name and name in choices[:width]:
            return choices.index(name)
    asked = "the file has several columns" if column is None else f"there is no column {column!r}"
    raise ValueError(f"{asked}; pass --column with one of {', '.join(named)}")


def _time(row: Row, place: int, width: int) -> float:
    if len(row.cells) > width:
        raise ValueError(f"line {row.line} has more cells than the first row of times")
    cell = row.cells[place] if place < len(row.cells) else ""
    try:
        return float(cell)
    except ValueError:
        raise ValueError(
            f"line {row.line} has {cell[:40]!r} for a time; write a number, or Inf for a run that "
            "did not meet"
        ) from None
