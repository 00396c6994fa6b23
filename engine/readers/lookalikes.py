"""Tables that split into an edge list, but may mean another graph. Most are refused."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from engine.data.graphs import Graph
from engine.data.simplifying import from_adjacency
from engine.data.weights import edge_keys
from engine.readers.fields import MISSING, is_number, is_text, number
from engine.readers.square import square_table
from engine.readers.table import Table
from engine.readers.text import lines_from

WEIGHT = re.compile(r"(edge[ _.]?)?weights?", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"(edge|row)?[ _.]?(id|index|no|number)?|unnamed: 0", re.IGNORECASE)
_OPEN_BRACKET = re.compile(r"[(\[{][^)\]}]*$")
_NOT_A_NAME = re.compile(r"[-\d.]+:?(\s+[-\d.]+)+|[-<>=:]+|.*:")  # 1 2, an arrow, or 1:


def _refusal(doubt: str) -> ValueError:
    return ValueError(
        f"{doubt}; for an edge list name the ends with columns=, or 'source' and 'target' in a "
        "header, and for an adjacency list pass format='adjlist'"
    )


def adjacency_matrix(table: Table, columns: list[int]) -> Graph | None:
    """Return the graph of an adjacency matrix, None for an edge list, or refuse a doubt."""
    width = table.width
    if width > 2 and _lists_neighbors(table):
        raise _refusal("each row could be an edge with its weight, or a vertex with its neighbors")
    rows = list(islice(table.rows(), width + 3))
    try:
        matrix, labels = square_table(table._replace(body=rows))
    except ValueError as error:
        if width > 2 and _looks_like_a_matrix(table, columns):
            raise _refusal(f"this looks like an adjacency matrix, but {error}") from None
        return None
    n = len(matrix)
    # Rows and columns with the same names are a matrix's, unless they are pandas' 0, 1, 2.
    header = rows[0].cells if len(rows) > n else table.header
    is_labelled = {row.cells[0] for row in rows[-n:]} == set(header[-n:]) and width > n > 1
    # A square of up to four columns could as well be a few edges.
    binary = np.isin(matrix, (0, 1)).all()
    hollow = not matrix.diagonal().any()
    symmetric = np.array_equal(matrix, matrix.T)
    triangular = not (np.tril(matrix).any() and np.triu(matrix).any())
    is_typical = n > 2 and (binary or triangular or (hollow and symmetric))
    if (is_labelled and labels != tuple(range(n))) or width > 4 or is_typical:
        return from_adjacency(matrix, labels, ["read the table as an adjacency matrix"])
    if (n > 2 and (hollow or symmetric)) or (n == 2 and hollow and symmetric and not binary):
        raise _refusal(f"the {n} rows could be an unlabelled adjacency matrix or a list of edges")
    return None


def _lists_neighbors(table: Table) -> bool:
    """Say whether each row could be a vertex and its neighbors, with a row for every vertex."""
    heads: set[str] = set()
    neighbors: set[str] = set()
    for _, cells in table.rows():
        head = cells[0].removesuffix(":")
        if head in heads or len({head, *cells[1:]}) < len(cells):
            return False
        heads.add(head)
        neighbors.update(cells[1:])
    return neighbors <= heads


def _looks_like_a_matrix(table: Table, columns: list[int]) -> bool:
    """Judge by many numbers in a row, many zeros, ends of only 0 and 1, or shared names."""
    rows = [row.cells for row in table.body]
    values = [number(cell) for cells in rows for cell in cells]
    return (
        (len(rows[-1]) > 4 and not any(map(is_text, rows[-1][1:])))
        or (table.width > 3 and 3 * values.count(0) >= len(values))
        or (len(rows) > 2 and {number(c[i]) for c in rows for i in columns if c[i:]} <= {0, 1})
        or len({cells[0] for cells in rows if is_text(cells[0])}.intersection(table.header)) > 1
    )


def refuse_other_columns(table: Table, columns: list[int], named: bool) -> None:
    """Refuse rows whose ends may not be in these two columns."""
    for line, cells in table.above + table.body[:1]:
        if len(cells) == 1 and cells[0].isdecimal():
            raise _refusal(f"line {line} could count the vertices (remove it, and pass n=)")
    after = max(columns) + 1
    header = table.header
    is_weight = [bool(WEIGHT.fullmatch(name)) for name in header]
    is_described = named and table.width <= len(header) and not any(is_weight[after:][:1])
    is_quoted = '"' in next(lines_from(table.text, table.body[0].line))
    names = {row.cells[i] for row in table.body for i in columns if i < len(row.cells)}
    for line, cells in table.body:
        row = f"line {line} is {table.separator.join(cells)[:60]!r}, which"
        ends = [cells[i] for i in columns if i < len(cells)]
        has_more = not is_described and any(map(is_text, cells[after : after + 1]))
        if not is_described and any(map(_OPEN_BRACKET.search, ends)):
            raise _refusal(f"{row} splits inside brackets (put the name in double quotes)")
        if not named and any(map(_NOT_A_NAME.fullmatch, ends)):
            raise _refusal(f"{row} has more than one kind of separator (pass sep=)")
        if has_more and table.separator == " " and not is_quoted and any(map(is_text, ends)):
            raise _refusal(f"{row} could hold names with spaces (put a tab between the ends)")
        if has_more and not named and cells[after] in names:
            raise _refusal(f"{row} is doubtful: column {after + 1} names a vertex too")
    if named and len(header) == table.width - 1 and table.has_row_numbers():
        raise _refusal("each row has one cell more than the header: its number, or a weight")
    if not named and columns == [0, 1] and len(header) > 1:
        is_distinct = len({row.cells[0] for row in table.body}) == len(table.body)
        is_index = is_distinct and table.width > 2 and _ROW_NUMBER.fullmatch(header[0])
        has_weight = any(is_weight[:2]) and table.width <= len(header)
        if has_weight or (is_index and not any(is_weight[2:3])):
            raise _refusal(f"the columns {header[:2]} may not be the two ends")


def refuse_first_line(
    table: Table, columns: list[int], ends: np.ndarray, labels: Sequence[Any], named: bool
) -> None:
    """Refuse a line at the top that could be an edge, but also a header or counts."""
    remedy = "pass header=True (--header) to pass it over, or header=False (--no-header)"
    for line, cells in table.above[-1:] if named else table.above:
        pair = [cells[i] for i in columns[:2] if i < len(cells)]
        has_vertex = type(labels[0]) is str and not set(pair).isdisjoint(labels)
        if len(cells) == table.width and cells[0] and (has_vertex or any(map(is_number, pair))):
            raise ValueError(f"line {line} could be a header or the edge {pair}; {remedy}")
    if table.above or len(ends) < 2 or (named and not table.options.columns):
        return
    tail, head = (labels[end] for end in ends[0])
    line, cells = table.body[0]
    if isinstance(tail, str):
        if not np.isin(ends[1:], ends[0]).any():
            raise ValueError(f"line {line} could be a header, as no edge has its names; {remedy}")
        return
    # The counts are VERTICES EDGES, or VERTICES VERTICES EDGES. Edges may be listed both ways.
    n_edges = number(cells[2]) if len(cells) == 3 and head == tail else head
    lowest, highest = labels[ends[1:].min()], labels[ends[1:].max()]
    fits = (len(cells) == 2 or head == tail) and lowest >= 0 and highest + (lowest == 0) <= tail
    if fits and n_edges in {len(ends) - 1, len(np.unique(edge_keys(*ends[1:].T)))} - {1}:
        raise ValueError(f"line {line} could count the vertices (n=) and the edges; {remedy}")


def check_names(labels: Sequence[str], named: bool) -> list[str]:
    """Refuse ends that look like weights or missing values, and note a word among numbers."""
    words = [name for name in labels if not is_number(name)]
    if not (words or named) and any((number(name) or 0) % 1 for name in labels):
        raise _refusal("the ends include fractions, as weights would")
    if words and len(labels) > len(words) and set(words) <= set(MISSING):
        raise ValueError(f"an end is {words[0]!r}, a missing number; remove each row that has it")
    is_stray = 0 < 2 * len(words) < len(labels)
    return [f"took {words[0]!r} for a vertex among the numbers"] if is_stray else []
