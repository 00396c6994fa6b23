"""Matrix Market files, as transition matrices and as adjacency matrices."""

import io
import re
from typing import Any

import numpy as np

from engine.data.graphs import Graph, from_adjacency
from engine.data.matrices import check_matrix_size
from engine.data.weights import edge_keys
from engine.readers.text import line_at, parsing

_REMEDY = "check the '%%MatrixMarket' line, the size line and that the file is complete"
_BANNER = re.compile(r"\A%+ *MatrixMarket", re.IGNORECASE)
_HEADER = re.compile(r"(?:\s*%.*)*\s*.*")  # the comments and the size line
# SciPy stops reading a value at the first such character, so that 0,5 would become 0.
_NOT_REAL = re.compile(r"[^\s0-9.eE](?<![\seE][-+])")
_NOT_INTEGER = re.compile(r"[^\s0-9](?<!\s[-+])")


def parse_market(text: str, *, as_graph: bool = False) -> tuple[Any, None]:
    """Return the matrix, which is sparse if the file lists coordinates."""
    from scipy.io import mminfo, mmread

    start = header.end() if (header := _HEADER.match(text)) else 0
    text = text[:start] + text[start:].replace("D", "e").replace("d", "e")  # Fortran's exponents
    # SciPy takes the first word in one spelling only.
    data = (_BANNER.sub("%%MatrixMarket", text.strip(), count=1) + "\n").encode()
    with parsing("it as Matrix Market", _REMEDY, ValueError, OverflowError):
        rows, columns, entries, form, field, symmetry = mminfo(io.BytesIO(data))
    check_matrix_size(max(rows, columns), entries * (1 if symmetry == "general" else 2))
    if rows != columns or rows == 0:
        raise ValueError(f"the size line gives {rows} rows and {columns} columns; make it square")
    if stray := (_NOT_INTEGER if field == "integer" else _NOT_REAL).search(text, start):
        raise ValueError(
            f"line {line_at(text, stray.start())} has {stray.group()!r} among its {field} entries; "
            "write only numbers of the kind that line 1 names, with a point for decimals"
        )
    width = 2 * (form == "coordinate") + {"pattern": 0, "complex": 2}.get(field, 1)
    if surplus := re.compile(rf"\n[ \t]*+(?:\S++[ \t]++){{{width}}}\S").search(text, start):
        raise ValueError(
            f"line {line_at(text, surplus.end())} has more than the {width} numbers of a {field} "
            "entry; remove the rest, or correct line 1"
        )
    with parsing("it as Matrix Market", _REMEDY, ValueError, OverflowError):
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    if form == "coordinate" and symmetry != "general" and not (as_graph and field == "pattern"):
        # SciPy puts the mirror images after the entries that the file lists.
        _refuse_both_triangles(matrix.row[:entries], matrix.col[:entries], symmetry)
    return matrix, None


def parse_market_graph(text: str) -> Graph:
    """Return the graph, on 1..N, that has an edge for each nonzero entry."""
    matrix, _ = parse_market(text, as_graph=True)
    changes = []
    if not isinstance(matrix, np.ndarray) and matrix.nnz > (summed := matrix.tocsr()).nnz:
        changes.append("merged repeated entries")
        # Repeated values add up, as in SciPy, but a pattern has no values.
        matrix = summed.sign() if "pattern" in text.lstrip().partition("\n")[0].lower() else summed
    return from_adjacency(matrix, range(1, matrix.shape[0] + 1), changes)


def _refuse_both_triangles(rows: np.ndarray, columns: np.ndarray, symmetry: str) -> None:
    """Refuse an entry that is listed with its mirror image, since SciPy would double both."""
    upper, lower = rows < columns, rows > columns
    keys = edge_keys(rows.astype(np.int64), columns.astype(np.int64))
    if upper.any() and lower.any() and np.isin(keys[upper], keys[lower]).any():
        raise ValueError(
            f"line 1 says {symmetry!r}, but entries are listed in both triangles, so they would "
            "count twice; write 'general' there, or list one triangle"
        )
