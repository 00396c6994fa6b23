"""Matrices in the formats of Matrix Market, of the model checkers, and of NumPy and SciPy."""

import io
import math
import re
from array import array
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse

from engine.data.graphs import Graph
from engine.data.matrices import MAX_INDEX, Labels, check_matrix_size
from engine.data.simplifying import from_adjacency
from engine.data.weights import edge_keys
from engine.readers.fields import number
from engine.readers.text import bad_line, line_at, lines_from, opened, parsing
from engine.support.memory import require_memory

_REMEDY = "check the '%%MatrixMarket' line, the size line and that the file is complete"
_BANNER = re.compile(r"\A%+ *MatrixMarket", re.IGNORECASE)
_HEADER = re.compile(r"(?:\s*%.*)*\s*.*")  # the comments and the size line
# The header of a .tra file: Storm's kind of model, or the counts of MRMC or of PRISM.
_TRA_HEADER = re.compile(
    r"(?:\s*#.*\n)*\s*(?:dtmc|(states\s+)?(\d+)\s+(?(1)transitions\s+)(\d+))[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
_OTHER_MODEL = re.compile(r"(?i)(?:\s*#.*\n)*?\s*(?:# *Transitions *\((?!dtmc)|ctmc|mdp)")
_EXPORT = "export a discrete-time chain (dtmc)"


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
    # SciPy would pass over surplus numbers, and stop inside a value, so that 0,5 would become 0.
    n_values = {"pattern": 0, "complex": 2}.get(field, 1)
    value = r"[-+]?[0-9]++" if field == "integer" else r"[-+]?[0-9.]++(?:[eE][-+]?[0-9]++)?"
    entry = r"[ \t]++".join(["[0-9]++"] * 2 * (form == "coordinate") + [value] * n_values)
    if stray := re.compile(rf"(?m)\n(?![ \t]*+(?:{entry}[ \t]*+)?$)").search(text, start):
        remedy = f"write one {field} entry a line, with a point for decimals, or correct line 1"
        raise bad_line(text, line_at(text, stray.end()), remedy)
    with parsing("it as Matrix Market", _REMEDY, ValueError, OverflowError):
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    if form == "coordinate" and symmetry != "general" and not (as_graph and field == "pattern"):
        # SciPy puts the mirror images after the entries that the file lists.
        i, j = np.array(matrix.coords, np.int64)[:, :entries]
        if np.isin(edge_keys(i, j)[i < j], edge_keys(i, j)[i > j]).any():
            raise ValueError(
                f"line 1 says {symmetry!r}, but entries are listed in both triangles, so they "
                "would count twice; write 'general' there, or list one triangle"
            )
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


def parse_transitions(text: str) -> tuple[Any, Labels | None]:
    """Return the sparse matrix of a DTMC from PRISM, Storm or MRMC, whose states start at 1.

    A line is ``FROM TO PROBABILITY [ACTION]``, or a row: ``FROM PROBABILITY:TO[:ACTION] ...``.
    """
    if model := _OTHER_MODEL.match(text):
        raise bad_line(text, line_at(text, model.end()), f"{_EXPORT}, not a CTMC or an MDP")
    if not (header := _TRA_HEADER.match(text)):
        raise ValueError("the header must be 'dtmc' or 'STATES TRANSITIONS'; an MDP's is refused")
    line = line_at(text, header.end())
    n, declared = int(header[2] or MAX_INDEX), int(header[3] or 0)
    check_matrix_size(n if header[2] else 0, declared)
    states = range(1, n + 1) if header[1] else range(n)
    remedy = (
        f"write 'FROM TO PROBABILITY' with states from {states.start} to {states.stop - 1}, and if "
        f"these are the rates of a CTMC, {_EXPORT}"
    )
    ends = array("i")
    values = array("d")
    for at, content in enumerate(lines_from(text, line + 1), line + 1):
        words = content.split()
        if not words or words[0].startswith("#"):
            continue
        steps = [words]
        if ":" in content:
            entries = (word.split(":") for word in words[1:] or words)
            steps = [[words[0], *entry[1:2], entry[0], *entry[2:]] for entry in entries]
        for step in steps:
            is_complete = len(step) == 3 or (len(step) == 4 and step[3].isidentifier())
            pair = [int(end) for end in step[:2] if end.isdecimal() and int(end) in states]
            value = number(step[2]) if is_complete and len(pair) == 2 else None
            if value is None or not 0 <= value <= 1 + 1e-9:
                raise bad_line(text, at, remedy)
            ends.extend(pair)
            values.append(value)
    if not header[2]:
        n = max(ends, default=-1) + 1
        check_matrix_size(n, len(values))
    elif len(values) != declared:
        counts = f"declares {declared:,} transitions but the file lists {len(values):,}"
        raise ValueError(f"line {line} {counts}; check that the file is complete")
    pairs = np.asarray(ends) - states.start
    matrix = sparse.coo_array((np.asarray(values), (pairs[0::2], pairs[1::2])), shape=(n, n))
    return matrix, tuple(states) if header[1] else None


def read_npy(path: Path) -> tuple[Any, None]:
    """Return the array in a ``.npy`` file. Nothing is unpickled."""
    with opened(path) as stream:
        _check_header(stream)
        stream.seek(0)
        return np.load(stream, allow_pickle=False), None


def read_npz(path: Path) -> tuple[Any, None]:
    """Return the one dense array, or the SciPy sparse matrix, in a ``.npz`` file."""
    remedy = "write it with numpy.savez or scipy.sparse.save_npz"
    errors = BadZipFile, KeyError, NotImplementedError
    with opened(path) as stream, parsing("the archive", remedy, *errors), ZipFile(stream) as saved:
        for name in saved.namelist():
            _check_header(saved.open(name))
        names = [name.removesuffix(".npy") for name in saved.namelist()]
        if len(names) == 1:
            return np.load(saved.open(saved.namelist()[0]), allow_pickle=False), None
        if not {"format", "shape", "data"} <= set(names):
            raise ValueError(f"the file holds the arrays {names}; save one alone")
        stream.seek(0)
        matrix = sparse.load_npz(stream)
    check_matrix_size(max(matrix.shape), matrix.data.size)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # compiled code trusts the indices
    return matrix, None


def _check_header(stream: IO[bytes]) -> None:
    npy = np.lib.format
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except (ValueError, TokenError) as error:
        raise ValueError(f"this is no NumPy array ({error}); write it with numpy.save") from None
    if dtype.hasobject:
        raise ValueError("pickled objects are not safe to load; save numbers, or use save_npz")
    require_memory(f"an array of shape {shape}", math.prod(shape) * dtype.itemsize)
