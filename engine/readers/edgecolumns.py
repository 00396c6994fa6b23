"""The ends and the weights in the columns of an edge list whose layout is known."""

import math
import re
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.weights import Weights
from engine.readers.edgelayout import (
    ADJACENCY_LIST,
    COMMENT,
    Layout,
    rows,
)
from engine.readers.fields import as_labels, number
from engine.readers.text import line_blocks
from engine.support.memory import require_memory

Ends = NDArray[np.int64]

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_edges(text: str, layout: Layout) -> tuple[Ends, Sequence[Any], Weights]:
    """Return vertex indices, an edge a row; the labels, sorted if integers; and the weights."""
    import pandas as pd

    require_memory("the edges in the file", 80 * text.count("\n"))
    labels: Sequence[Any]
    weights: Weights
    if parsed := _integer_edges(text, layout):
        numbers, weights = parsed
        ends, labels = _numbered(numbers)
    else:
        ends, cells, weights = _text_edges(text, layout)
        names = as_labels(cells)
        codes, distinct = pd.factorize(np.array(names, dtype=object), sort=type(names[0]) is int)
        ends, labels = codes[ends], distinct.tolist()
    if layout.unclear is not None:
        weights = (
            f"column {layout.unclear + 1} of the file may hold the edges' weights: "
            "if so, name it 'weight' in a header"
        )
    return ends, labels, weights


def _numbered(numbers: Ends) -> tuple[Ends, Sequence[int]]:
    import pandas as pd

    low, high = int(numbers.min()), int(numbers.max())
    if high - low < numbers.size:  # the usual case, which needs no sorting or hashing
        numbers -= low
        used = np.bincount(numbers.ravel()) > 0
        if used.all():
            return numbers, range(low, high + 1)
        return (np.cumsum(used) - 1)[numbers], (np.flatnonzero(used) + low).tolist()
    codes, distinct = pd.factorize(numbers.ravel(), sort=True)
    return codes.reshape(-1, 2), distinct.tolist()


def _integer_edges(text: str, layout: Layout) -> tuple[Ends, Weights] | None:
    """Parse at C speed, or return None unless all rows are alike and all ends are integers."""
    width = len(layout.first.cells)
    if max(layout.columns) >= width:
        return None
    kinds = {layout.weight: "f8"} | dict.fromkeys(layout.columns, "i8")
    dtype = np.dtype([(f"f{i}", kinds.get(i, "U1")) for i in range(width)])
    separator = None if layout.separator == " " else layout.separator
    load: Any = partial(np.loadtxt, dtype=dtype, comments=None, delimiter=separator, ndmin=1)
    weight = layout.weight if layout.weight in range(width) else None
    blocks, weights, skip = [], array("d"), layout.first.line - 1
    for block in line_blocks(text):
        lines = [line for line in block[skip:] if line.strip() and not line.startswith(COMMENT)]
        skip = max(skip - len(block), 0)
        if not lines:
            continue
        try:
            table = load(lines)
        except ValueError:
            if weight is None:
                return None
            try:  # the weights may be blank, or have decimal commas
                table = load(lines, converters={weight: _weight})
            except ValueError:
                return None
        blocks.append(np.column_stack([table[f"f{i}"] for i in layout.columns]))
        if weight is not None:
            weights.frombytes(table[f"f{weight}"].tobytes())
    return np.concatenate(blocks), _unless_ones(weights)


def _text_edges(text: str, layout: Layout) -> tuple[Ends, list[str], Weights]:
    index: dict[str, int] = {}
    ends, weights = array("q"), array("d")
    width, header = len(layout.first.cells), layout.header
    # Under a header, empty cells at the end of a row are missing weights.
    may_differ = layout.fits_header and (layout.named or layout.separator != " ")
    for line, cells in rows(text, layout.separator, layout.first.line):
        pair = [cells[i] for i in layout.columns if i < len(cells) and cells[i]]
        if len(pair) < 2 or not (len(cells) == width or (may_differ and len(cells) <= len(header))):
            raise ValueError(
                f"line {line} is {layout.separator.join(cells)[:60]!r}; write one edge on each "
                f"line, with both ends and as many cells as line {layout.first.line}, start "
                "notes with #, put names with spaces in double quotes, pass n= for isolated "
                f"vertices, and {ADJACENCY_LIST}"
            )
        if cells == header:
            raise ValueError(f"line {line} repeats the header; remove it")
        ends.extend(index.setdefault(cell, len(index)) for cell in pair)
        if layout.weight is not None:
            weights.append(_weight(cells[layout.weight]) if layout.weight < len(cells) else 1)
    return np.asarray(ends).reshape(-1, 2), list(index), _unless_ones(weights)


@lru_cache(maxsize=1024)
def _weight(cell: str) -> float:
    """Return 1 for an empty cell, and NaN for no number or for 1,000, which could be either."""
    cell = cell.strip(' \t"')
    value = number(cell or "1")
    return math.nan if value is None or _THOUSANDS.fullmatch(cell) else value


def _unless_ones(weights: array) -> Weights:
    values = np.asarray(weights)
    return None if (values == 1).all() else values
