"""Tables that split into an edge list, but may mean another graph. Most are refused."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from engine.data.graphs import Graph, from_adjacency
from engine.data.weights import edge_keys
from engine.readers.fields import MISSING, is_number, is_text, number
from engine.readers.square import square_table
from engine.readers.table import SHEET_ERROR, Table
from engine.readers.text import line_at, lines_from

ADJACENCY_LIST = "for an adjacency list pass format='adjlist'"
WEIGHT = re.compile(r"(edge[ _.]?)?weights?", re.IGNORECASE)
_NAME_THE_ENDS = "name the ends with columns=, or 'source' and 'target' in a header"
_FORMATS = {
    r"\A\s*%+ *MatrixMarket": "Matrix Market, not an edge list; pass format='mtx'",
    r"^p +(edges?|col) +\d+ +\d+\s*$": "DIMACS, not an edge list; pass format='col'",
    r"^\*vertices +\d": "Pajek, not an edge list; pass format='net'",
}
_OPENING_CHARS = 1 << 16
_ROW_NUMBER = re.compile(r"(edge|row)?[ _.]?(id|index|no|number)?|unnamed: 0", re.IGNORECASE)
_NOT_A_NAME = re.compile(r"[-\d.]+:?(\s+[-\d.]+)+|[-<>=:]+|.*:")  # 1 2, an arrow, or 1:


def refuse_other_formats(text: str) -> None:
    """Refuse a file that says it has another format, or whose error would pass for a comment."""
    for mark, name in _FORMATS.items():
        if re.search(mark, text[:_OPENING_CHARS], re.MULTILINE | re.IGNORECASE):
            raise ValueError(f"this is {name}")
    if error := re.search(rf"\n({SHEET_ERROR})", text):
        raise ValueError(
            f"line {line_at(text, error.end())} starts with the spreadsheet error {error[1]}; "
            "correct it, or remove the line"
        )


def is_gset(table: Table) -> bool:
    """Say whether the first row is two whole numbers, and the next has three cells."""
    rows = [list(filter(None, row.cells)) for row in table.body[:2]]
    is_free = not table.above and table.options.header is None and not table.options.columns
    return is_free and list(map(len, rows)) == [2, 3] and all(map(str.isdecimal, rows[0]))


def adjacency_matrix(table: Table, columns: list[int]) -> Graph | None:
    """Return the graph of an adjacency matrix, None for an edge list, or refuse a doubt."""
    width = table.width
    if width > 2 and _lists_neighbors(table):
        raise ValueError(
            f"line {table.body[0].line} and those below could each be an edge with its weight, or "
            f"a vertex with its neighbors; {_NAME_THE_ENDS}, or {ADJACENCY_LIST}"
        )
    rows = list(islice(table.rows(), width + 3))
    if width > 1 and width - 1 <= len(rows) <= width + 2:
        try:
            matrix, labels = square_table(table._replace(body=rows))
        except ValueError as error:
            if width > 4 and not any(map(is_text, rows[-1].cells[1:])):
                raise ValueError(
                    f"this looks like an adjacency matrix, but {error}; "
                    f"if it is an edge list, {_NAME_THE_ENDS}"
                ) from None
        else:
            n = len(matrix)
            # Rows and columns with the same names are a matrix's, unless they are pandas' 0, 1, 2.
            header = rows[0].cells if len(rows) > n else table.header
            labelled = {row.cells[0] for row in rows[-n:]} == set(header[-n:]) and width > n > 1
            if (labelled and labels != tuple(range(n))) or width > 4 or _is_adjacency(matrix):
                return from_adjacency(matrix, labels, ["read the table as an adjacency matrix"])
    if width > 2 and (mark := _mark_of_a_matrix(table, columns)):
        raise ValueError(
            f"{mark}, as in a matrix; make an adjacency matrix square, with no other lines or "
            f"columns, or {_NAME_THE_ENDS}"
        )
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


def _is_adjacency(matrix: np.ndarray) -> bool:
    """Judge a square of up to four columns, which could as well be a few edges."""
    n = len(matrix)
    binary = np.isin(matrix, (0, 1)).all()
    hollow = not matrix.diagonal().any()
    symmetric = np.array_equal(matrix, matrix.T)
    triangular = not (np.tril(matrix).any() and np.triu(matrix).any())
    if n > 2 and (binary or triangular or (hollow and symmetric)):
        return True
    if (n > 2 and (hollow or symmetric)) or (n == 2 and hollow and symmetric and not binary):
        raise ValueError(
            f"the {n} rows could be an adjacency matrix or a list of edges; {_NAME_THE_ENDS}, "
            "or give a matrix the same names on its rows and columns"
        )
    return False


def _mark_of_a_matrix(table: Table, columns: list[int]) -> str:
    rows = [row.cells for row in table.body]
    values = [number(cell) for cells in rows for cell in cells]
    if len(rows) > 2 and {number(c[i]) for c in rows for i in columns if i < len(c)} <= {0, 1}:
        return "the columns of the ends hold only 0 and 1"
    if len({cells[0] for cells in rows if is_text(cells[0])}.intersection(table.header)) > 1:
        return "the rows and the columns share names"
    return (
        "many of the cells are 0" if table.width > 3 and 3 * values.count(0) >= len(values) else ""
    )


def refuse_other_columns(table: Table, columns: list[int], named: bool) -> None:
    """Refuse rows whose ends may not be in these two columns, unless the caller chose them."""
    if table.options.columns:
        return
    for line, cells in table.above + table.body[:1]:
        if len(cells) == 1 and cells[0].isdecimal():
            raise _counts(line)
    after = max(columns) + 1
    header = table.header
    is_described = (
        named and table.width <= len(header) and not any(map(WEIGHT.fullmatch, header[after:][:1]))
    )
    is_quoted = '"' in next(lines_from(table.text, table.body[0].line))
    names = {row.cells[i] for row in table.body for i in columns if i < len(row.cells)}
    for line, cells in table.body:
        ends = [cells[i] for i in columns if i < len(cells)]
        has_more = not is_described and any(map(is_text, cells[after : after + 1]))
        if any(map(_open_brackets, ends)) and not _open_brackets("".join(cells)):
            doubt = "splits inside brackets (put such a name in double quotes)"
        elif not named and any(map(_NOT_A_NAME.fullmatch, ends)):
            doubt = "has more than one kind of separator (use one, or pass sep=)"
        elif has_more and table.separator == " " and not is_quoted and any(map(is_text, ends)):
            doubt = "could hold names with spaces (put a tab or a comma between the ends)"
        elif has_more and not named and cells[after] in names:
            doubt = f"may not start with the ends: column {after + 1} names a vertex too"
        else:
            continue
        raise ValueError(
            f"line {line} is {table.separator.join(cells)[:60]!r}, which {doubt}; "
            f"{_NAME_THE_ENDS}, or {ADJACENCY_LIST}"
        )
    if named and len(header) == table.width - 1 and table.has_row_numbers():
        raise ValueError(
            f"line {table.body[0].line} has one cell more than the header, which could be its row "
            "number or its weight; name every column, or number them in columns="
        )
    if not named and columns == [0, 1] and len(header) > 1:
        is_distinct = len({row.cells[0] for row in table.body}) == len(table.body)
        is_index = is_distinct and table.width > 2 and _ROW_NUMBER.fullmatch(header[0])
        has_weight = any(map(WEIGHT.fullmatch, header[:2])) and table.width <= len(header)
        if has_weight or (is_index and not any(map(WEIGHT.fullmatch, header[2:3]))):
            raise ValueError(f"the columns {header[:2]} may not be the two ends; {_NAME_THE_ENDS}")


def refuse_first_line(
    table: Table, columns: list[int], ends: np.ndarray, labels: Sequence[Any], named: bool
) -> None:
    """Refuse a line at the top that could be an edge, but also a header or counts."""
    if named and (table.above or not table.options.columns):
        return
    for line, cells in table.above:
        pair = [cells[i] for i in columns[:2] if i < len(cells)]
        has_vertex = type(labels[0]) is str and not set(pair).isdisjoint(labels)
        if len(cells) == table.width and cells[0] and (has_vertex or any(map(is_number, pair))):
            raise _header_or_edge(line, f"it starts with {pair}")
    if table.above or len(ends) < 2:
        return
    tail, head = (labels[end] for end in ends[0])
    line, cells = table.body[0]
    if isinstance(tail, str):
        if not np.isin(ends[1:], ends[0]).any():
            raise _header_or_edge(line, f"{tail!r} and {head!r} appear nowhere else")
        return
    # The counts are VERTICES EDGES, or VERTICES VERTICES EDGES. Edges may be listed both ways.
    n_edges = number(cells[2]) if len(cells) == 3 and head == tail else head
    lowest, highest = labels[ends[1:].min()], labels[ends[1:].max()]
    fits = (len(cells) == 2 or head == tail) and lowest >= 0 and highest + (lowest == 0) <= tail
    if fits and n_edges in {len(ends) - 1, len(np.unique(edge_keys(*ends[1:].T)))} - {1}:
        raise _counts(line)


def doubts(
    table: Table, columns: list[int], ends: np.ndarray, labels: Sequence[Any], named: bool
) -> list[str]:
    """Say what was passed over, and refuse ends that look like weights or missing values."""
    notes = []
    first = table.body[0].line
    if sum(len(row.cells) == table.width for row in table.above) > 1:
        notes.append(f"took the lines above line {first} for a title and a header")
    # A first column with no repeats could be row numbers.
    is_guess = table.width > 2 and columns[:2] == [0, 1] and not named
    if is_guess and (not columns[2:] or (not table.above and np.bincount(ends[:, 0]).max() == 1)):
        notes.append("took columns 1 and 2 for the ends")
    if type(labels[0]) is not str:
        return notes
    words = [name for name in labels if not is_number(name)]
    if not (words or named) and any((number(name) or 0) % 1 for name in labels):
        raise ValueError(
            f"from line {first} on, the ends include fractions, as weights would; {_NAME_THE_ENDS}"
        )
    if words and len(labels) > len(words) and set(words) <= set(MISSING):
        raise ValueError(f"an end is {words[0]!r}, a missing number; remove each row that has it")
    if 0 < 2 * len(words) < len(labels):
        notes.append(f"took {words[0]!r} for a vertex among the numbers")
    if set(table.header[:2]).intersection(words) and not table.options.header:
        notes.append(f"took line {table.above[-1].line} for a header though it names a vertex")
    return notes


def _header_or_edge(line: int, reason: str) -> ValueError:
    return ValueError(
        f"line {line} could be a header or an edge, since {reason}; pass header=True (--header) "
        "or header=False (--no-header)"
    )


def _counts(line: int) -> ValueError:
    return ValueError(
        f"line {line} could count the vertices and edges; if so, replace it by the comment "
        "'# Nodes: N Edges: M', and if it is an edge, pass header=False (--no-header)"
    )


def _open_brackets(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
