"""Edge lists as SNAP, KONECT, NetworkX and spreadsheets write them: two ends on each line."""

import re
from array import array
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import checks
from engine.graphs import DIRECTIONS, WEIGHTS, Graph, check_graph_size, from_adjacency
from engine.readers.cells import as_labels, number
from engine.readers.delimited import square_table
from engine.readers.edgelayout import COMMENT, Layout, find_layout, find_separator, rows
from engine.readers.text import line_at, line_blocks

Ends = NDArray[np.int64]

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
    if "{" in text:
        text = re.sub(r"(?m) \{.*\}$", " {}", text)  # NetworkX's attributes, as one column

    layout = find_layout(text, " " if konect else find_separator(text))
    if not (konect or snap or layout.named) and (graph := _adjacency(text, layout)):
        return graph
    ends, labels = _read_ends(text, layout)
    changes = _omissions(layout, ends, labels)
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
    return Graph.from_edges(len(labels), ends[:, 0], ends[:, 1], labels, changes)


def _adjacency(text: str, layout: Layout) -> Graph | None:
    """Return the graph of a table that is an adjacency matrix, and None for an edge list."""
    width = len(layout.first.cells)
    limit = width + len(layout.above) + 2
    table = list(islice(rows(text, layout.separator), limit))
    if width < 3 or not width - 1 <= len(table) < limit:
        return None
    try:
        matrix, labels = square_table(table)
    except ValueError as error:
        if width > 4 and all(number(cell or "0") is not None for cell in table[-1].cells[1:]):
            raise ValueError(
                f"this looks like an adjacency matrix, but {error}; "
                "if it is an edge list, name the columns of the two ends 'source' and 'target'"
            ) from None
        return None
    weighted = not np.isin(matrix, (0, 1)).all()
    typical = not weighted or not matrix.diagonal().any() or np.array_equal(matrix, matrix.T)
    if len(matrix) < 3 or not (typical or width > 4):
        return None
    changes = ["read the table as an adjacency matrix"] + [WEIGHTS] * weighted
    return from_adjacency(matrix, labels, changes)


def _read_ends(text: str, layout: Layout) -> tuple[Ends, Sequence[Any]]:
    """Return vertex indices, an edge a row, and the labels: sorted if they are integers."""
    import pandas as pd

    checks.memory("the edges in the file", 80 * text.count("\n"))
    numbers = _integer_ends(text, layout)
    if numbers is not None:
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < numbers.size:  # the usual case, which needs no sorting or hashing
            numbers -= low
            used = np.bincount(numbers.ravel()) > 0
            if used.all():
                return numbers, range(low, high + 1)
            return (np.cumsum(used) - 1)[numbers], (np.flatnonzero(used) + low).tolist()
        codes, distinct = pd.factorize(numbers.ravel(), sort=True)
        return codes.reshape(-1, 2), distinct.tolist()
    ends, cells = _text_ends(text, layout)
    names = as_labels(cells)
    codes, distinct = pd.factorize(np.array(names, dtype=object), sort=type(names[0]) is int)
    return codes[ends], distinct.tolist()


def _integer_ends(text: str, layout: Layout) -> Ends | None:
    """Parse at C speed, or return None unless all rows are alike and all ends are integers."""
    width = len(layout.first.cells)
    if max(layout.columns) >= width:
        return None
    dtype = np.dtype([(f"f{i}", "i8" if i in layout.columns else "U1") for i in range(width)])
    separator = None if layout.separator == " " else layout.separator
    blocks, skip = [], layout.first.line - 1
    for block in line_blocks(text):
        lines = [line for line in block[skip:] if line.strip() and not line.startswith(COMMENT)]
        skip = max(skip - len(block), 0)
        if lines:
            try:
                table = np.loadtxt(lines, dtype, comments=None, delimiter=separator, ndmin=1)
            except ValueError:
                return None
            blocks.append(np.column_stack([table[f"f{i}"] for i in layout.columns]))
    return np.concatenate(blocks)


def _text_ends(text: str, layout: Layout) -> tuple[Ends, list[str]]:
    index: dict[str, int] = {}
    ends, width = array("q"), len(layout.first.cells)
    # Under a header, empty cells at the end of a row are missing weights.
    header = layout.header
    for line, cells in rows(text, layout.separator, layout.first.line):
        pair = [cells[i] for i in layout.columns if i < len(cells) and cells[i]]
        if len(pair) < 2 or (len(cells) != width and len(cells) > len(header)):
            raise ValueError(
                f"line {line} is {layout.separator.join(cells)[:60]!r}; write one edge on each "
                f"line, with both ends and as many cells as line {layout.first.line}, start "
                "notes with #, and pass n= for isolated vertices"
            )
        if cells == header:
            raise ValueError(f"line {line} repeats the header; remove it")
        ends.extend(index.setdefault(cell, len(index)) for cell in pair)
    return np.asarray(ends).reshape(-1, 2), list(index)


def _omissions(layout: Layout, ends: Ends, labels: Sequence[Any]) -> list[str]:
    """Say what is passed over or doubtful, and refuse a layout that could be a misreading."""
    first, changes = layout.first, []
    width = len(first.cells)
    if width > 2 and len(labels) <= 2 < len(ends) and set(labels) <= {0, 1} and not layout.named:
        raise ValueError(
            "the first two columns hold only 0 and 1, as a matrix would; make an adjacency "
            "matrix square, or name the columns of the two ends 'source' and 'target'"
        )
    if not layout.above and len(ends) > 1:
        tail, head = (labels[end] for end in ends[0])
        if isinstance(tail, str) and not np.isin(ends[1:], ends[0]).any():
            raise ValueError(
                f"line {first.line} could be a header, since {tail!r} and {head!r} appear nowhere "
                "else; start it with # if it is one, or put the header 'source', 'target' above it"
            )
        if head == len(ends) - 1 > 2 and tail == labels[-1]:
            changes.append(f"read line {first.line} as an edge (start it with # if it is counts)")
    if sum(len(row.cells) == width for row in layout.above) > 1:
        changes.append(f"took the lines above line {first.line} for a title and a header")
    numbered = layout.columns == (1, 2) and width == 3 and not layout.named
    if max(width, len(layout.header)) > 2 and not numbered:
        tail_column, head_column = (i + 1 for i in layout.columns)
        changes.append(f"ignored weights and all else but columns {tail_column} and {head_column}")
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
    checks.memory(f"the labels of {left + right:,} vertices", _LABEL_BYTES * (left + right))
    names = [(side, i + 1) for side, n in (("left", left), ("right", right)) for i in range(n)]
    return numbers + np.array([-1, left - 1]), names


def _with_isolated(ends: Ends, labels: Sequence[Any], n: int) -> tuple[Ends, Sequence[Any]]:
    """Fill up to n vertices: 1..n or 0..n-1 if the labels fit there, else with new names."""
    if type(labels[0]) is int:
        low = min(labels[0], 1)
        if low >= 0 and labels[-1] < low + n:
            return (np.asarray(labels) - low)[ends], range(low, low + n)
    checks.memory(f"the labels of {n:,} vertices", _LABEL_BYTES * n)
    return ends, [*labels, *(("isolated", i + 1) for i in range(n - len(labels)))]
