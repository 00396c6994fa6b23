"""Edge lists as SNAP, KONECT, Gset, NetworkX and spreadsheets write them: two ends a line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, count, filterfalse, islice, product
from typing import Any

import numpy as np

from engine.data.graphs import DIRECTIONS, Graph, check_graph_size
from engine.data.weights import attribute_weights
from engine.readers import lookalikes
from engine.readers.fields import ATTRIBUTES, THOUSANDS, as_labels, attributes_in, is_text, number
from engine.readers.table import NO_OPTIONS, SHEET_ERROR, Options, Table, parse_table
from engine.readers.text import bad_line, line_at, lines_from
from engine.support.memory import require_memory

Ends = np.ndarray  # of vertex indices, an edge a row

_COMMENTS = re.compile(r"(?:\s*[#%].*)*")
_OTHER_FORMAT = re.compile(
    r"(?im)^(?:(?P<mtx> *%+ *MatrixMarket)|(?P<col>p +(edges?|col) +\d+ +\d)|(?P<net>\*vertices))"
)
_OPENING_CHARS = 1 << 16
_ONE_EDGE_A_LINE = (
    "write each edge on a line, with both ends and as many cells as the others, and one header at "
    "most; start notes with #, put names with spaces in double quotes, pass n= for isolated "
    "vertices, and for an adjacency list pass format='adjlist'"
)
# KONECT's comments give the kind of graph, then its edges and the vertices on each side.
_KONECT = re.compile(r"\s*% *(sym|asym|bip)\b.*(?:\n% *(\d+) +(\d+) +(\d+))?")
_SNAP_SIZE = re.compile(r"Nodes: *(\d+)\s+Edges:")
_TAIL = re.compile(r"(source|src|from|tail|start)[ _.]?(node)?[ _.]?(id)?", re.IGNORECASE)
_HEAD = re.compile(r"(target|dst|dest|destination|to|head|end)[ _.]?(node)?[ _.]?(id)?", re.I)
_PAIR = re.compile(r"(node|vertex|id)[ _.]?1\n\1[ _.]?2", re.IGNORECASE)
_UNNAMED = re.compile(r"[VX]?\d*")  # what pandas and R call a column that has no name
_LABEL_BYTES = 200
_SHORT_NAME = 32  # bytes; shorter names are compared without a Python string for each


def parse_edge_list(
    text: str,
    n: int | None = None,
    weight: str = "weight",
    options: Options = NO_OPTIONS,
    directed: bool = False,
) -> Graph:
    """Return the graph, with isolated vertices up to `n` or to the count that the file gives."""
    if mark := _OTHER_FORMAT.search(text, 0, _OPENING_CHARS):
        raise ValueError(f"{mark[0]!r} starts no edge list; pass format={mark.lastgroup!r}")
    if error := re.search(rf"\n({SHEET_ERROR})", text):  # it would pass for a comment
        raise bad_line(text, line_at(text, error.end()), "correct the spreadsheet error")
    comments = match.group() if (match := _COMMENTS.match(text)) else ""
    konect = _KONECT.match(comments)
    snap = _SNAP_SIZE.search(comments)
    kind, *counts = konect.groups("0") if konect else ("", "0", "0", "0")
    n_edges, left, right = map(int, counts)
    declared = int(snap[1]) if snap else left + right * (kind == "bip")  # 0 if no comment says
    check_graph_size(n or declared or 1)
    if konect:
        options = options._replace(sep=options.sep or " ")
    if "{" in text and ATTRIBUTES.search(text, len(comments)):
        table, columns, unusable = _attribute_table(text, weight, options)
        named = True
    else:
        table = parse_table(text, options, _named_ends, of_edges=True)
        if not (konect or snap) and (graph := _gset(table, weight, directed)):
            return graph
        columns, named = _end_columns(table)
        named = named or bool(konect)
        could_be_matrix = not (named or snap) and weight == "weight"
        if could_be_matrix and (graph := lookalikes.adjacency_matrix(table, columns)):
            return graph
        if not options.columns:
            lookalikes.refuse_other_columns(table, columns[:2], named)
        if konect and table.width > 2 and not options.columns and weight == "weight":
            columns.append(2)  # a time may follow the weight
        columns, unusable = _weight_column(table, columns, weight)
    ends, labels, weights = _edges(table, columns)
    if not (konect or snap or options.header is not None):
        lookalikes.refuse_first_line(table, columns, ends, labels, named)
    changes = lookalikes.check_names(labels, named) if type(labels[0]) is str else []
    # A first column with no repeats could be row numbers.
    is_guess = table.width > 2 and columns[:2] == [0, 1] and not named
    if is_guess and (not columns[2:] or (not table.above and np.bincount(ends[:, 0]).max() == 1)):
        changes.append("took columns 1 and 2 for the ends")
    if type(labels[0]) is str and table.text != text and (tag := re.search(r"(?m)^[#%]\w", text)):
        changes.append(f"took line {line_at(text, tag.start())} for a comment (quote a name)")
    if directed or kind == "asym" or re.search(r"(?i)\bdirected", comments):
        changes.append(DIRECTIONS)
    if len(ends) < n_edges:
        changes.append(f"read {len(ends):,} edges where the comment counts {n_edges:,}")
    if kind == "bip":
        ends, labels = _two_sides(ends, labels, (left, right))
    if (n or declared) > len(labels):
        ends, labels = _with_isolated(ends, labels, n or declared)
    elif not (n or declared) and type(labels[0]) is int and labels[0] >= 0:
        span = labels[-1] + (labels[0] == 0)
        if len(labels) < span <= 2 * len(labels):
            changes.append(f"left out numbers that are in no edge (n={span} keeps them)")
    tails, heads = ends.T
    graph = Graph.from_edges(len(labels), tails, heads, labels, changes, unusable or weights)
    if weights is not None and not (finite := np.isfinite(weights) | (tails == heads)).all():
        line = next(islice(table.rows(), int(finite.argmin()), None)).line
        fault = "is empty, or no finite number, or could be thousands: correct it"
        return replace(graph, _weights=f"the weight on line {line} {fault}")
    return graph


def _named_ends(cells: list[str]) -> list[int]:
    tails = [i for i, cell in enumerate(cells) if _TAIL.fullmatch(cell)]
    heads = [i for i, cell in enumerate(cells) if _HEAD.fullmatch(cell)]
    if tails and heads:
        return [tails[0], heads[0]]
    return [0, 1] if _PAIR.fullmatch("\n".join(cells[:2])) else []


def _end_columns(table: Table) -> tuple[list[int], bool]:
    """Return the columns of the ends, and whether the caller or the header names them."""
    if table.options.columns:
        return table.find("columns=", table.options.columns), True
    if columns := _named_ends(table.header):
        return columns, True
    # pandas and R write the row numbers first, under an empty name.
    return [1, 2] if table.width > 2 and table.header[:1] == [""] else [0, 1], False


def _weight_column(table: Table, columns: list[int], weight: str) -> tuple[list[int], str]:
    """Add the column of the weights, or else say which other columns may hold them."""
    if weight != "weight":
        (found,) = table.find("weight=", [str(weight)])
        if found in columns[:2] or columns[2:] not in ([], [found]):
            raise ValueError(f"weight={weight!r} is an end, or differs from columns=; correct it")
        return [*columns[:2], found], ""
    is_title = table.separator == " " and len(table.header) != table.width
    names = dict(enumerate([] if is_title and not _named_ends(table.header) else table.header))
    named = [i for i, name in names.items() if lookalikes.WEIGHT.fullmatch(name)]
    if columns[2:] or len(named) == 1:
        return (columns + named)[:3], ""
    others = []
    for i in range(not names.get(0), max(len(names), table.width)):  # row names have no name
        cells = [cell for row in table.body for cell in row.cells[i : i + 1] if cell]
        if i not in columns and not (cells and all(c[0].isalpha() and is_text(c) for c in cells)):
            others.append(i)
    if others == [max(columns) + 1] and _UNNAMED.fullmatch(names.get(others[0], "")):
        return columns + others, ""
    if not others:
        return columns, ""
    key = names.get(others[0]) or str(others[0] + 1)
    return columns, (
        f"column {others[0] + 1} of the file may hold the edges' weights: if so, read it with "
        f"weight={key!r} (--weight {key}), or name it 'weight'"
    )


def _attribute_table(text: str, weight: str, options: Options) -> tuple[Table, list[int], str]:
    """Turn NetworkX's ``U V {...}`` into ``U V WEIGHT``, and say if the weights are unusable."""
    # The usual file, in which a plain number has that very name, needs no call for each line.
    value = rf"'{re.escape(weight)}': (?:np\.\w+\()?([-+.\de]+)\)?"
    parts = re.split(rf"\{{[^{{}}\n]*?{value}(?:,[^{{}}\n]*)?\}}", text)
    plain = "".join(parts).replace("{}", "1")
    unusable, has_weights = "", len(parts) > 1
    if "{" in plain or not (has_weights or weight == "weight"):
        parts = ATTRIBUTES.split(text)
        literals = list(set(parts[1::2]))
        weights, key = attribute_weights(list(map(attributes_in, literals)), weight)
        unusable, has_weights = weights if isinstance(weights, str) else "", key is not None
        values = weights.tolist() if isinstance(weights, np.ndarray) else [1] * len(literals)
        parts[1::2] = map(dict(zip(literals, map(str, values), strict=True)).get, parts[1::2])
        plain = "".join(parts)
    table = parse_table(plain, options, _named_ends, of_edges=True)
    if table.width != 3 or options.columns or (table.above and not _named_ends(table.header)):
        raise ValueError(f"not every line is two ends and their attributes; {_ONE_EDGE_A_LINE}")
    return table, [0, 1, 2] if has_weights else [0, 1], unusable


def _gset(table: Table, weight: str, directed: bool) -> Graph | None:
    """Read ``VERTICES EDGES`` and then ``U V WEIGHT`` rows, or return None for another layout."""
    rows = [list(filter(None, row.cells)) for row in table.body[:2]]
    is_free = not table.above and table.options.header is None and not table.options.columns
    if not (is_free and list(map(len, rows)) == [2, 3] and all(map(str.isdecimal, rows[0]))):
        return None
    n, declared = map(int, rows[0])
    table = table._replace(body=table.body[1:])
    ends, labels, weights = _edges(table, _weight_column(table, [0, 1, 2], weight)[0])
    is_numbered = type(labels[0]) is int and labels[0] >= 0 and labels[-1] + (labels[0] == 0) <= n
    if len(ends) != declared or not is_numbered:
        raise ValueError(
            f"the first line counts {n:,} vertices and {declared:,} edges, as in Gset, but "
            f"{len(ends):,} edges follow, on the vertices {labels[0]!r} to {labels[-1]!r}; check "
            "that the file is complete, or if that line is an edge, pass header=False"
        )
    check_graph_size(n)
    ends, labels = _with_isolated(ends, labels, n)
    return Graph.from_edges(n, ends[:, 0], ends[:, 1], labels, [DIRECTIONS] * directed, weights)


def _edges(table: Table, columns: list[int]) -> tuple[Ends, Sequence[Any], np.ndarray | None]:
    """Return the ends as indices, their labels, and the weights if `columns` has a third."""
    n_lines = table.text.count("\n")
    could_group = table.separator == ";" and re.search(r"\.\d{3}\b", table.text)
    # NumPy's parser takes a regular file, with numbers as numbers if they are all plain.
    weight_kinds = ["O"] if could_group else ["f8", "O"]
    for end, weight in product(["i8", f"S{_SHORT_NAME}", "O"], weight_kinds):
        require_memory("the edges in the file", n_lines * (80 if end == "i8" else _LABEL_BYTES))
        if cells := _load(table, dict(zip(columns, [end, end, weight], strict=False))):
            break
    if cells:
        ends, labels = _numbered(np.column_stack(cells[:2]))
    # The slower parser deals with a stray quote, an empty cell or a repeated header.
    names = set(map(str.strip, labels)) if cells and end != "i8" else set()
    if not cells or '"' in "".join(names) or names & {"", *table.header}:
        cells = list(np.array(list(_split(table, columns)), dtype=object).T)
        ends, labels = _numbered(np.column_stack(cells[:2]))
    if type(labels[0]) is str:  # spellings that differ can be one label, as 7 and 7.0 are
        codes, labels = _numbered(np.array(as_labels(labels), dtype=object))
        ends = codes[ends]
    return ends, labels, _weights(cells[2], table.separator) if cells[2:] else None


def _load(table: Table, kinds: dict[int, str]) -> list[np.ndarray]:
    """Return these columns, or none if the rows differ in length or a cell is not of its type."""
    numbers = count(1)  # it advances as NumPy takes each line
    lines = compress(filter(str.strip, lines_from(table.text, table.body[0].line)), numbers)
    # Of the other columns, loadtxt keeps one character; it still checks that every row has them.
    dtype = np.dtype([(f"f{i}", kinds.get(i, "U1")) for i in range(table.width)])
    separator = None if table.separator == " " else table.separator
    try:
        rows = np.loadtxt(lines, dtype, comments=None, delimiter=separator, quotechar='"', ndmin=1)
        cells = [rows[f"f{i}"] for i in kinds]
    except ValueError:
        return []
    is_cut = any(c.dtype.kind == "S" and np.strings.str_len(c).max() == _SHORT_NAME for c in cells)
    has_open_quote = len(rows) != next(numbers) - 1
    return [] if is_cut or has_open_quote else cells


def _split(table: Table, columns: list[int]) -> Iterator[list[str]]:
    """Yield these cells of each row of an irregular file, or refuse its first bad line."""
    header = table.header
    widths: Sequence[int] = [table.width]
    # Under a header, cells that are left off the end of a row are missing weights.
    if table.width <= len(header) and (table.separator != " " or _named_ends(header)):
        widths = range(len(header) + 1)
    for line, cells in table.rows():
        picked = [cells[i] if i < len(cells) else "" for i in columns]
        is_ragged = "" in picked[:2] or len(cells) not in widths
        if is_ragged or cells == header or "\n" in "".join(picked):
            raise bad_line(table.text, line, _ONE_EDGE_A_LINE)
        yield picked


def _weights(column: np.ndarray, separator: str) -> np.ndarray:
    """Return NaN for a cell with no number, and for 1,500, which could be thousands.

    Where the decimal mark may be a comma, 1.500 is as doubtful, unless another cell has a point.
    """
    if column.dtype != object:
        return column.copy()
    codes, spellings = _numbered(column)
    cells = [cell.strip(' \t"') for cell in spellings]
    marks = set("".join(filterfalse(THOUSANDS.fullmatch, cells)))
    doubtful = ",." if "." not in marks and (separator == ";" or "," in marks) else ","
    values = np.array([number(cell) for cell in cells], dtype=np.float64)
    grouped = (THOUSANDS.fullmatch(cell) for cell in cells)
    values[[bool(found and found[1] in doubtful) for found in grouped]] = np.nan
    return values[codes]


def _numbered(names: np.ndarray) -> tuple[Ends, Sequence[Any]]:
    """Return the index of each name, and the distinct names, which are sorted if integers."""
    if names.dtype.kind == "i":
        low, high = int(names.min()), int(names.max())
        if high - low < names.size:  # the usual case, which needs no sorting or hashing
            names -= low
            used = np.bincount(names.ravel()) > 0
            if used.all():
                return names, range(low, high + 1)
            return (np.cumsum(used) - 1)[names], (np.flatnonzero(used) + low).tolist()
    import pandas as pd

    if names.dtype.kind == "S":  # split the names into groups by eight bytes at a time
        codes = np.zeros(names.size, np.int64)
        for word in filter(np.any, names.view(np.uint64).reshape(names.size, -1).T):
            groups, words = pd.factorize(word)
            codes = pd.factorize(codes * len(words) + groups)[0]
        spelled = np.empty(codes.max() + 1, names.dtype)
        spelled[codes] = names.ravel()
        return codes.reshape(names.shape), [name.decode("latin-1") for name in spelled.tolist()]
    codes, distinct = pd.factorize(names.ravel(), sort=not isinstance(names.flat[0], str))
    return codes.reshape(names.shape), distinct.tolist()


def _two_sides(ends: Ends, labels: Sequence, sizes: tuple[int, int]) -> tuple[Ends, Sequence]:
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
