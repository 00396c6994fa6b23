"""How an edge list is laid out: its separator, its header, and the columns of ends and weights."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from engine.readers.fields import Row, number, sniff_separator, trimmed
from engine.readers.literals import TUPLE
from engine.readers.text import line_blocks

COMMENT = ("#", "%")
SAMPLE_ROWS = 50
NAME_THE_ENDS = "name the columns of the two ends 'source' and 'target' in a header"
ADJACENCY_LIST = "give an adjacency list the suffix .adjlist"
_MISSING = re.compile(r"na|n/a|none|null|[-+]?(nan|inf)", re.IGNORECASE)
_WEIGHT = re.compile(r"(edge[ _.]?)?weights?", re.IGNORECASE)
_UNNAMED = re.compile(r"[VX]?\d*")  # what pandas and R call a column that has no name
_ROW_NUMBER = re.compile(r"(edge|row)?[ _.]?(id|index|no|number)?|unnamed: 0", re.IGNORECASE)
_TAIL = re.compile(r"(source|src|from|tail|start)[ _.]?(node)?[ _.]?(id)?", re.IGNORECASE)
_HEAD = re.compile(r"(target|dst|dest|destination|to|head|end)[ _.]?(node)?[ _.]?(id)?", re.I)
_PAIR = re.compile(r"(node|vertex|id)[ _.]?1\n\1[ _.]?2", re.IGNORECASE)


class Layout(NamedTuple):
    """Where the edges are. `first` is the first of them, and `above` the rows before it."""

    separator: str
    first: Row
    above: list[Row]
    columns: tuple[int, int]
    named: bool  # whether the file says which columns are the two ends
    weight: int | None = None  # the column of the weights
    unclear: int | None = None  # a column that may hold weights, but does not say so

    @property
    def header(self) -> list[str]:
        """The cells of the row above the edges, if there is one."""
        return self.above[-1].cells if self.above else []

    @property
    def fits_header(self) -> bool:
        """Whether the header has a cell for each cell of the first edge."""
        return len(self.first.cells) <= len(self.header)


def is_word(cell: str) -> bool:
    """Say whether a cell has letters, and is neither a number nor the mark of a missing one."""
    return number(cell) is None and any(map(str.isalpha, cell)) and not _MISSING.fullmatch(cell)


def line_text(text: str, line: int) -> str:
    """Return a line, counted from 1."""
    return next(islice(chain.from_iterable(line_blocks(text)), line - 1, None))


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
        return sniff_separator([TUPLE.sub("x", lines[-1])])
    except csv.Error:
        raise ValueError(
            f"the last line ({lines[-1][:40]!r}) is no edge; write two ends on each line, "
            "and start notes with #"
        ) from None


def find_layout(text: str, separator: str) -> Layout:
    """Return the layout that the first rows show."""
    sample = list(islice(rows(text, separator), SAMPLE_ROWS))
    layout = _find_ends(sample, separator)
    edges = [row.cells for row in sample[len(layout.above) :]]
    return _with_weights(_past_row_names(text, layout, edges), edges)


def attribute_layout(text: str, separator: str, line: int) -> Layout:
    """Return the layout of ``U V WEIGHT`` rows, made from NetworkX's, which start at `line`."""
    sample = list(islice(rows(text, separator), 2))
    first = next(row for row in rows(text, separator, line))
    above = [row for row in sample if row.line < line]
    if len(first.cells) != 3 or not all(_named_ends(row.cells) for row in above):
        raise ValueError(
            f"the lines up to line {line} are not each two ends and their attributes; if names "
            f"have spaces, write the file with delimiter='\\t', and {ADJACENCY_LIST}"
        )
    return Layout(separator, first, above, (0, 1), True, weight=2)


def _find_ends(sample: list[Row], separator: str) -> Layout:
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
    # pandas and R write the row numbers first, under an empty name.
    header, width = sample[start - 1].cells, len(sample[start].cells)
    skip = int(start > 0 and width > 2 and not header[0])
    for line, cells in sample[:start]:
        half_edge = len(cells) == width and any(number(cell) is not None for cell in cells[:2])
        if half_edge and cells[:3] != ["", "0", "1"]:
            raise ValueError(
                f"line {line} starts with {cells[:2]}, neither an edge like those below nor a "
                "header; correct it, or put the header 'source', 'target' above the edges"
            )
    return Layout(separator, sample[start], sample[:start], (skip, skip + 1), False)


def _past_row_names(text: str, layout: Layout, edges: list[list[str]]) -> Layout:
    """Pass over R's row names, which have no cell in the header, and refuse other row numbers."""
    header, (line, cells) = layout.header, layout.first
    if len(header) < 2 or len(cells) < 3:
        return layout
    distinct = len({row[0] for row in edges}) == len(edges)
    numbered = distinct and all(row[0].isdecimal() for row in edges)
    if numbered and len(header) == len(cells) - 1:
        if line_text(text, line).startswith('"') or header[:2] == ["V1", "V2"]:
            above = [*layout.above[:-1], Row(layout.above[-1].line, ["", *header])]
            tail, head = layout.columns
            return layout._replace(above=above, columns=(tail + 1, head + 1))
        if layout.named:
            raise ValueError(
                f"line {line} has one cell more than the header, which could be its row number "
                "or its weight; name every column"
            )
    if not layout.named and layout.columns == (0, 1):
        weighted = any(map(_WEIGHT.fullmatch, header[2:3]))
        is_index = distinct and not weighted and _ROW_NUMBER.fullmatch(header[0])
        if is_index or (layout.fits_header and any(map(_WEIGHT.fullmatch, header[:2]))):
            raise ValueError(
                f"line {layout.above[-1].line} starts with {header[:2]}, which may not be the two "
                f"ends; {NAME_THE_ENDS}"
            )
    return layout


def _with_weights(layout: Layout, edges: list[list[str]]) -> Layout:
    """Take the column named 'weight', or else a lone unnamed one of numbers after the ends."""
    is_title = layout.separator == " " and len(layout.header) != len(layout.first.cells)
    header = [] if is_title and not layout.named else layout.header
    names = dict(enumerate(header))
    named = [i for i, name in names.items() if _WEIGHT.fullmatch(name)]
    if len(named) == 1:
        return layout._replace(weight=named[0])
    candidates = []
    for i in range(max(len(header), len(layout.first.cells))):
        is_row_name = i == 0 and not names.get(0)
        cells = [row[i] for row in edges if i < len(row) and row[i]]
        if i not in layout.columns and not is_row_name and not (cells and all(map(is_word, cells))):
            candidates.append(i)
    if candidates == [max(layout.columns) + 1] and _UNNAMED.fullmatch(names.get(candidates[0], "")):
        return layout._replace(weight=candidates[0])
    return layout._replace(unclear=candidates[0]) if candidates else layout


def _named_ends(cells: list[str]) -> tuple[int, int] | None:
    tails = [i for i, cell in enumerate(cells) if _TAIL.fullmatch(cell)]
    heads = [i for i, cell in enumerate(cells) if _HEAD.fullmatch(cell)]
    if tails and heads:
        return tails[0], heads[0]
    return (0, 1) if _PAIR.fullmatch("\n".join(cells[:2])) else None


def _numeric(cells: list[str], count: int = 2) -> bool:
    return len(cells) == count and all(number(cell) is not None for cell in cells)
