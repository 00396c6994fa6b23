"""How an edge list is laid out: its separator, its header and the columns of the two ends."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from engine.readers.cells import Row, number, sniff_separator, trimmed
from engine.readers.text import line_blocks

COMMENT = ("#", "%")
_SAMPLE_ROWS = 50
_TAIL = re.compile(r"(source|src|from|tail|start)[ _.]?(node)?[ _.]?(id)?", re.IGNORECASE)
_HEAD = re.compile(r"(target|dst|dest|destination|to|head|end)[ _.]?(node)?[ _.]?(id)?", re.I)
_PAIR = re.compile(r"(node|vertex|id)[ _.]?1\n\1[ _.]?2", re.IGNORECASE)


class Layout(NamedTuple):
    """Where the edges are. `first` is the first of them, and `above` the rows before it."""

    separator: str
    first: Row
    above: list[Row]
    columns: tuple[int, int]
    named: bool  # whether a header names the two ends

    @property
    def header(self) -> list[str]:
        """The cells of the row above the edges, if there is one."""
        return self.above[-1].cells if self.above else []


def rows(text: str, separator: str, start: int = 1) -> Iterator[Row]:
    """Return the rows from line `start` on, less comments and empty rows."""
    lines = enumerate(chain.from_iterable(line_blocks(text)), 1)
    for at, line in islice(lines, start - 1, None):
        if line.lstrip().startswith(COMMENT):
            continue
        if '"' in line:
            try:
                (record,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
            except csv.Error as error:
                raise ValueError(f"line {at}: {error}; look for an unclosed quote") from None
        else:
            record = line.split(None if separator == " " else separator)
        if cells := trimmed(record):
            yield Row(at, cells)


def find_separator(text: str) -> str:
    """Sniff the last lines, which are clear of any title."""
    lines = [line for line in text[-(1 << 20) :].split("\n") if re.search(r"\w", line)]
    lines = [line for line in lines if not line.lstrip().startswith(COMMENT)]
    if not lines:
        raise ValueError("the file holds no edges; write the two ends of an edge on each line")
    try:
        return sniff_separator(lines[-1:])
    except csv.Error:
        raise ValueError(
            f"the last line ({lines[-1][:40]!r}) is no edge; write two ends on each line, "
            "and start notes with #"
        ) from None


def find_layout(text: str, separator: str) -> Layout:
    """Return the layout that the first rows show."""
    sample = list(islice(rows(text, separator), _SAMPLE_ROWS))
    for i, row in enumerate(sample[:-1]):
        if columns := _named_ends(row.cells):
            return Layout(separator, sample[i + 1], sample[: i + 1], columns, True)
        if _numeric(row.cells[:2]):
            break
    if not sample or _named_ends(sample[-1].cells):
        raise ValueError("the file holds no edges; write the two ends of an edge on each line")
    start = next((i for i, row in enumerate(sample) if _numeric(row.cells[:2])), 0)
    if not all(_numeric(row.cells[:2]) for row in sample[start:] if len(row.cells) > 1):
        start = 0
    if start == 0 and len(sample) > 1:
        first, second = sample[0].cells, sample[1].cells
        start = int(
            not first[0]
            or (_numeric(second[2:3], 1) and not _numeric(first[2:3], 1) and len(first) > 2)
        )
    # pandas and R write the row numbers first, under an empty name or none.
    header, width = sample[start - 1].cells, len(sample[start].cells)
    skip = int(start > 0 and width > 2 and (not header[0] or header == ["V1", "V2"]))
    for line, cells in sample[:start]:
        half_edge = len(cells) == width and any(number(cell) is not None for cell in cells[:2])
        if half_edge and cells[:3] != ["", "0", "1"]:
            raise ValueError(
                f"line {line} starts with {cells[:2]}, neither an edge like those below nor a "
                "header; correct it, or put the header 'source', 'target' above the edges"
            )
    return Layout(separator, sample[start], sample[:start], (skip, skip + 1), False)


def _named_ends(cells: list[str]) -> tuple[int, int] | None:
    tails = [i for i, cell in enumerate(cells) if _TAIL.fullmatch(cell)]
    heads = [i for i, cell in enumerate(cells) if _HEAD.fullmatch(cell)]
    if tails and heads:
        return tails[0], heads[0]
    return (0, 1) if _PAIR.fullmatch("\n".join(cells[:2])) else None


def _numeric(cells: list[str], count: int = 2) -> bool:
    return len(cells) == count and all(number(cell) is not None for cell in cells)
