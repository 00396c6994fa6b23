"""Files that split into an edge list, but may mean another graph. They are refused."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.readers.edgelayout import (
    ADJACENCY_LIST,
    NAME_THE_ENDS,
    SAMPLE_ROWS,
    Layout,
    is_word,
    line_text,
    rows,
)
from engine.readers.fields import number

_FORMATS = {
    ("Matrix Market", ".mtx"): re.compile(r"\A\s*%+ *MatrixMarket", re.IGNORECASE),
    ("DIMACS", ".col"): re.compile(r"^p +(edges?|col) +\d+ +\d+\s*$", re.MULTILINE),
}
_OPENING_CHARS = 1 << 16
_LINK = re.compile(r"[-<>=:]+")
_NUMBERS = re.compile(r"[-\d.]+:?(\s+[-\d.]+)+")


def refuse_other_formats(text: str) -> None:
    """Refuse a file that says it has another format."""
    for (name, suffix), mark in _FORMATS.items():
        if mark.search(text, 0, _OPENING_CHARS):
            raise ValueError(f"this is {name}, not an edge list; give it the suffix {suffix}")


def refuse_adjacency_list(text: str, layout: Layout) -> None:
    """Refuse rows that could each be a vertex and its neighbors, with a row for every vertex."""
    if layout.named or len(layout.first.cells) < 3:
        return
    heads: set[str] = set()
    neighbors: set[str] = set()
    for _, cells in rows(text, layout.separator, layout.first.line):
        head = cells[0].removesuffix(":")
        if head in heads or len({head, *cells[1:]}) < len(cells):
            return
        heads.add(head)
        neighbors.update(cells[1:])
    if neighbors <= heads:
        raise ValueError(
            f"line {layout.first.line} and those below could each be an edge with its weight, or "
            f"a vertex with its neighbors; {NAME_THE_ENDS}, or {ADJACENCY_LIST}"
        )


def refuse_broken_matrix(text: str, layout: Layout) -> None:
    """Refuse a table that was not read as an adjacency matrix, but has the marks of one."""
    if len(layout.first.cells) < 3:
        return
    sample = [
        row.cells for row in islice(rows(text, layout.separator, layout.first.line), SAMPLE_ROWS)
    ]
    values = [number(cell) for cells in sample for cell in cells]
    ends = {number(cells[i]) for cells in sample for i in layout.columns if i < len(cells)}
    row_names = {cells[0] for cells in sample if is_word(cells[0])}
    if len(sample) > 2 and ends <= {0, 1}:
        mark = "the columns of the ends hold only 0 and 1"
    elif len(row_names.intersection(layout.header)) > 1:
        mark = "the rows and the columns share names"
    elif len(layout.first.cells) > 3 and 3 * values.count(0) >= len(values):
        mark = "many of the cells are 0"
    else:
        return
    raise ValueError(
        f"{mark}, as in a matrix; make an adjacency matrix square, with no other lines or "
        f"columns, or {NAME_THE_ENDS}"
    )


def refuse_split_names(text: str, layout: Layout) -> None:
    """Refuse rows whose first two cells may not be the two ends."""
    sample = list(islice(rows(text, layout.separator, layout.first.line), SAMPLE_ROWS))
    after = max(layout.columns) + 1
    explained = layout.named and after != layout.weight and layout.fits_header
    spaced = layout.separator == " " and '"' not in line_text(text, layout.first.line)
    names = {cells[i] for _, cells in sample for i in layout.columns if i < len(cells)}
    for line, cells in sample:
        ends = [cells[i] for i in layout.columns if i < len(cells)]
        shown = f"line {line} is {layout.separator.join(cells)[:60]!r}"
        if any(map(_open_brackets, ends)) and not _open_brackets("".join(cells)):
            raise ValueError(
                f"{shown}, which splits inside brackets; put each such name in double quotes, "
                "or remove the brackets around an edge"
            )
        if not layout.named and (
            any(map(_NUMBERS.fullmatch, ends))
            or (len(cells) > 2 and (_LINK.fullmatch(cells[1]) or cells[0].endswith(":")))
        ):
            raise ValueError(
                f"{shown}, which has more than one kind of separator; use one throughout, and "
                f"{NAME_THE_ENDS}, or {ADJACENCY_LIST}"
            )
        if explained or len(cells) <= after or not is_word(cells[after]):
            continue
        if spaced and any(map(is_word, ends)):
            raise ValueError(
                f"{shown}, which could hold names with spaces, further columns or a list of "
                "neighbors; separate the ends by a tab or a comma, put each name in double quotes, "
                f"name every column in a header, or {ADJACENCY_LIST}"
            )
        if not layout.named and cells[after] in names:
            raise ValueError(
                f"{shown}, and its column {after + 1} names a vertex too; {NAME_THE_ENDS}, "
                f"or {ADJACENCY_LIST}"
            )


def refuse_counts(text: str, layout: Layout) -> None:
    """Refuse numbers above the edges that could count the vertices and edges, as in Gset."""
    for line, cells in layout.above:
        if len(cells) == 1 and cells[0].isdecimal():
            raise _counts(line)
    opening = [row.cells for row in islice(rows(text, layout.separator, layout.first.line), 2)]
    widths = [len(cells) for cells in opening]
    if not layout.above and widths == [2, 3] and "".join(opening[0]).isdecimal():
        raise _counts(layout.first.line)


def refuse_first_edge(layout: Layout, ends: NDArray[np.int64], labels: Sequence[Any]) -> None:
    """Refuse a first line that has the shape of an edge, but could be a header or counts."""
    if layout.above or layout.named or len(ends) < 2:
        return
    tail, head = (labels[end] for end in ends[0])
    line, cells = layout.first
    if isinstance(tail, str):
        if not np.isin(ends[1:], ends[0]).any():
            raise ValueError(
                f"line {line} could be a header, since {tail!r} and {head!r} appear nowhere "
                "else; start it with # if it is one, or put the header 'source', 'target' above it"
            )
        return
    # The counts are VERTICES EDGES, or VERTICES VERTICES EDGES.
    n_edges = number(cells[2]) if len(cells) == 3 and head == tail else head
    lowest, highest = labels[ends[1:].min()], labels[ends[1:].max()]
    could_count = len(cells) == 2 or head == tail
    if (
        could_count
        and n_edges == len(ends) - 1 > 1
        and lowest >= 0
        and highest + (lowest == 0) <= tail
    ):
        raise _counts(line)


def _counts(line: int) -> ValueError:
    return ValueError(
        f"line {line} could count the vertices and edges; if so, replace it by the comment "
        "'# Nodes: N Edges: M', and if it is an edge, put the header 'source', 'target' above it"
    )


def _open_brackets(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
