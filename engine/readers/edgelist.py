"""Edge lists as SNAP, KONECT, NetworkX and spreadsheets write them: two ends on each line."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from engine.data.graphs import DIRECTIONS, Graph, check_graph_size, from_adjacency
from engine.readers import lookalikes
from engine.readers.delimited import square_table
from engine.readers.edgecolumns import Ends, read_edges
from engine.readers.edgelayout import (
    COMMENT,
    NAME_THE_ENDS,
    Layout,
    attribute_layout,
    find_layout,
    find_separator,
    rows,
)
from engine.readers.fields import number
from engine.readers.literals import ATTRIBUTES, quote_tuples, weights_for_attributes
from engine.readers.text import line_at
from engine.support.memory import require_memory

_COMMENTS = re.compile(r"(?:\s*[#%].*)*")
_KONECT = re.compile(r"\s*% *(sym|asym|bip)\b.*(?:\n% *(\d+) +(\d+) +(\d+))?")
_SNAP_SIZE = re.compile(r"Nodes: *(\d+)\s+Edges:")
_LABEL_BYTES = 200


def parse_edge_list(text: str, n: int | None = None) -> Graph:
    """Return the graph, with isolated vertices up to `n` or to the count in the comments."""
    comments = match.group() if (match := _COMMENTS.match(text)) else ""
    konect, snap = _KONECT.match(comments), _SNAP_SIZE.search(comments)
    kind = konect[1] if konect else ""
    sides = (int(konect[3]), int(konect[4])) if konect and konect[2] else (0, 0)
    declared = int(snap[1]) if snap else sum(sides) if kind == "bip" else sides[0]
    check_graph_size(n or declared or 1)
    lookalikes.refuse_other_formats(text)
    text, layout = _prepared(text, bool(konect))
    if not (konect or snap or layout.named):
        lookalikes.refuse_adjacency_list(text, layout)
        if graph := _adjacency(text, layout):
            return graph
        lookalikes.refuse_broken_matrix(text, layout)
    lookalikes.refuse_counts(text, layout)
    lookalikes.refuse_split_names(text, layout)
    ends, labels, weights = read_edges(text, layout)
    if not (konect or snap):
        lookalikes.refuse_first_edge(layout, ends, labels)
    changes = _omissions(layout, ends)
    if type(labels[0]) is str:
        changes += _doubts_about_names(text, layout, labels)
    if kind == "asym" or re.search(r"(?i)\bdirected", comments):
        changes.append(DIRECTIONS)
    if konect and konect[2] and len(ends) < int(konect[2]):
        changes.append(f"read {len(ends):,} edges where the comment counts {int(konect[2]):,}")
    if kind == "bip":
        ends, labels = _two_sides(ends, labels, sides)
    if n is not None and n < len(labels):
        raise ValueError(f"n={n}, but the edges name {len(labels):,} vertices; raise n or omit it")
    if (n or declared) > len(labels):
        ends, labels = _with_isolated(ends, labels, n or declared)
    elif not (n or declared) and type(labels[0]) is int and labels[0] >= 0:
        span = labels[-1] + (labels[0] == 0)
        if len(labels) < span <= 2 * len(labels):
            changes.append(f"left out numbers that are in no edge (n={span} keeps them)")
    return Graph.from_edges(len(labels), ends[:, 0], ends[:, 1], labels, changes, weights)


def _prepared(text: str, is_konect: bool) -> tuple[str, Layout]:
    """Return the text with NetworkX's tuples and attributes as one cell each, and its layout."""
    found = ATTRIBUTES.finditer(text) if "{" in text else ()
    lines = (line_at(text, match.start()) for match in found if not _in_comment(text, match))
    if attributes_line := next(lines, None):
        text = weights_for_attributes(text)
    separator = " " if is_konect else find_separator(text)
    text = quote_tuples(text, separator)
    if attributes_line:
        return text, attribute_layout(text, separator, attributes_line)
    layout = find_layout(text, separator)
    if is_konect and len(layout.first.cells) > 2:  # a time may follow the weight
        layout = layout._replace(named=True, weight=2, unclear=None)
    return text, layout


def _in_comment(text: str, match: re.Match[str]) -> bool:
    start = text.rfind("\n", 0, match.start()) + 1
    return text[start : match.start()].lstrip().startswith(COMMENT)


def _adjacency(text: str, layout: Layout) -> Graph | None:
    """Return the graph of a table that is an adjacency matrix, and None for an edge list."""
    width = len(layout.first.cells)
    limit = width + len(layout.above) + 2
    table = list(islice(rows(text, layout.separator), limit))
    if width < 2 or not width - 1 <= len(table) < limit:
        return None
    try:
        matrix, labels = square_table(table, signed=True)
    except ValueError as error:
        if width > 4 and all(number(cell or "0") is not None for cell in table[-1].cells[1:]):
            raise ValueError(
                f"this looks like an adjacency matrix, but {error}; "
                f"if it is an edge list, {NAME_THE_ENDS}"
            ) from None
        return None
    n = len(matrix)
    binary = np.isin(matrix, (0, 1)).all()
    hollow = not matrix.diagonal().any()
    symmetric = np.array_equal(matrix, matrix.T)
    triangular = not (np.tril(matrix).any() and np.triu(matrix).any())
    # Rows and columns with the same names are a matrix's, unless they are pandas' 0, 1, 2.
    row_names = {row.cells[0] for row in table[-n:]}
    labelled = len(table) > n and row_names == set(table[-n - 1].cells[-n:])
    labelled = labelled and width > n > 1 and labels != tuple(range(n))
    if labelled or width > 4 or (n > 2 and (binary or triangular or (hollow and symmetric))):
        return from_adjacency(matrix, labels, ["read the table as an adjacency matrix"])
    if (n > 2 and (hollow or symmetric)) or (n == 2 and hollow and symmetric and not binary):
        raise ValueError(
            f"the {n} rows could be an adjacency matrix or a list of edges; {NAME_THE_ENDS}, "
            "or give a matrix the same names on its rows and columns"
        )
    return None


def _omissions(layout: Layout, ends: Ends) -> list[str]:
    """Say what is passed over or doubtful."""
    first, changes = layout.first, []
    width = len(first.cells)
    if sum(len(row.cells) == width for row in layout.above) > 1:
        changes.append(f"took the lines above line {first.line} for a title and a header")
    if width > 2 and layout.columns == (0, 1) and not layout.named:
        # A first column with no repeats could be row numbers.
        could_be_rows = not layout.above and np.bincount(ends[:, 0]).max() == 1
        if layout.weight is None or could_be_rows:
            changes.append("took columns 1 and 2 for the ends")
    return changes


def _doubts_about_names(text: str, layout: Layout, names: Sequence[str]) -> list[str]:
    """Point out names that may be damaged numbers, a header or a comment, and refuse weights."""
    words = [name for name in names if number(name) is None]
    if not (words or layout.named) and any((number(name) or 0) % 1 for name in names):
        raise ValueError(
            f"from line {layout.first.line} on, the ends include fractions, as weights would; "
            "put the two ends first, or name their columns 'source' and 'target'"
        )
    doubts = []
    if 0 < 2 * len(words) < len(names):
        doubts.append(f"took {words[0]!r} for a vertex among the numbers")
    if set(layout.header[:2]).intersection(words):
        doubts.append(f"took line {layout.above[-1].line} for a header though it names a vertex")
    if tag := re.search(r"(?m)^[#%]\w", text):
        doubts.append(f"took line {line_at(text, tag.start())} for a comment (quote a name)")
    return doubts


def _two_sides(
    ends: Ends, labels: Sequence[Any], sizes: tuple[int, int]
) -> tuple[Ends, Sequence[Any]]:
    """Tell apart the sides of a bipartite graph, each of which is numbered from 1."""
    if type(labels[0]) is not int or labels[0] < 1:
        raise ValueError("a 'bip' file numbers the vertices of each side from 1; renumber them")
    check_graph_size(labels[-1])
    numbers = np.asarray(labels)[ends]
    left, right = np.maximum(numbers.max(axis=0), sizes).tolist()
    require_memory(f"the labels of {left + right:,} vertices", _LABEL_BYTES * (left + right))
    names = [(side, i + 1) for side, n in (("left", left), ("right", right)) for i in range(n)]
    return numbers + np.array([-1, left - 1]), names


def _with_isolated(ends: Ends, labels: Sequence[Any], n: int) -> tuple[Ends, Sequence[Any]]:
    """Fill up to n vertices: 1..n or 0..n-1 if the labels fit there, else with new names."""
    if type(labels[0]) is int:
        low = min(labels[0], 1)
        if low >= 0 and labels[-1] < low + n:
            return (np.asarray(labels) - low)[ends], range(low, low + n)
    require_memory(f"the labels of {n:,} vertices", _LABEL_BYTES * n)
    return ends, [*labels, *(("isolated", i + 1) for i in range(n - len(labels)))]
