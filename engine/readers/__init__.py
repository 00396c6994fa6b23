"""Graphs, transition matrices and graphical models from files, with the format chosen by suffix."""

import contextlib
import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from engine.chains.finite import FiniteChain
from engine.chains.spin_system import SpinSystem
from engine.data.graphs import Graph, for_walk
from engine.data.matrices import normalized, square_csr
from engine.data.simplifying import BINARY_MODEL
from engine.readers import graph_formats, matrix_formats
from engine.readers.edgelist import parse_edge_list
from engine.readers.table import NO_OPTIONS, Options
from engine.readers.text import plain_name, read_text, sheet_as_text
from engine.readers.transitions import parse_matrix, refuse_totals
from engine.readers.uai import Factors, parse_evidence
from engine.support import arguments
from engine.support.arguments import Scan
from engine.support.errors import prefixed
from engine.support.files import PathLike
from engine.support.progress import shown_as

__all__ = ["read_graph", "read_matrix", "read_model"]

TableFormat: TypeAlias = Literal["csv", "tsv", "txt", "dat", "xlsx"]
ListFormat: TypeAlias = Literal[TableFormat, "edges", "edgelist", "el", "gset", "rud", "mc"]
NumberedFormat: TypeAlias = Literal["col", "dimacs", "clq", "mtx", "net", "coo", "g6", "graph6"]
GraphFormat: TypeAlias = Literal[NumberedFormat, ListFormat, "gml", "graphml", "json", "adjlist"]
MatrixFormat: TypeAlias = Literal[TableFormat, "mtx", "tra", "npy", "npz"]

_LISTS = get_args(ListFormat)
_EDGE_LIST_NAMES = re.compile(r"out\..*|g\d+|.*\.\d+", re.IGNORECASE)  # KONECT, Gset, Biq Mac
_GRAPHS: dict[str, Callable[[str], Graph]] = {
    **dict.fromkeys(["col", "dimacs", "clq"], graph_formats.parse_dimacs),
    "mtx": matrix_formats.parse_market_graph,
    "net": graph_formats.parse_pajek,
    "coo": graph_formats.parse_coo,
}
_MATRICES: dict[str, Callable[[Path], Any]] = {
    "mtx": lambda file: matrix_formats.parse_market(read_text(file)),
    "tra": lambda file: matrix_formats.parse_transitions(read_text(file)),
    "npy": matrix_formats.read_npy,
    "npz": matrix_formats.read_npz,
}


@shown_as("reading")
def read_graph(
    path: PathLike,
    *,
    n: int | None = None,
    format: GraphFormat | None = None,
    weight: str | None = "weight",
    directed: bool | None = None,
    sep: str | None = None,
    header: bool | None = None,
    columns: str | Sequence[str | int] | None = None,
) -> Graph:
    """Read a graph from a file, which may be compressed.

    The labels are the file's names or numbers for the vertices. Weights are kept. Repeated edges
    are merged, edges of weight 0 are dropped, loops are set aside, and directions are ignored,
    with one warning. A `RandomWalk` on the graph still has its loops and directions.

    Parameters
    ----------
    path : str or path
        DIMACS (``.col``), an edge list (``.txt``, ``.csv``, ``.tsv``, ``.edges``, ``.xlsx``,
        KONECT's ``out.*``, Gset), Matrix Market (``.mtx``), ``.gml``, ``.graphml``, Pajek
        (``.net``), dimod's ``.coo``, graph6 (``.g6``),
        or NetworkX's ``.json`` or adjacency list (``.adjlist``).
    n : int, optional
        The number of vertices, for an edge list that leaves isolated ones out. Other formats keep
        isolated vertices, and must agree with it.
    format : str, optional
        A suffix without its dot, such as ``"gml"``, to use in place of the file's.
    weight : str or None
        The column or the attribute that holds the weights. None gives every edge the weight 1.
    directed : bool, optional
        Whether a `RandomWalk` follows each edge from its first end to its second only. By default
        it does if the file says that it is directed. Other chains always ignore directions.
    sep : str, optional
        What separates the cells of delimited text: one character, ``"tab"`` or ``"space"``.
    header : bool, optional
        Whether the first row of the table names its columns.
    columns : sequence, optional
        The columns of the two ends, and of the weight if there is one, by name or by number
        from 1. The table is then an edge list.

    Returns
    -------
    Graph
        It has `labels`, `edges`, `weights` and `degrees`, and any chain on a graph takes it.
    """
    file = Path(path)
    n = None if n is None else arguments.whole("n", n, low=1)
    options = Options.checked(sep, header, columns)
    if not isinstance(directed, bool | None):
        raise arguments.refusal("directed", directed, "True, False or None")
    with prefixed(f"{file}: "), for_walk() if directed else contextlib.nullcontext():
        suffix = _format(file, format, "graph", get_args(GraphFormat), options)
        text, options = _text(file, suffix, options)
        graph_formats.refuse_binary_model(text)
        if suffix in _LISTS and graph_formats.SPIN_MARK.match(text) and options == NO_OPTIONS:
            suffix = "coo"
        if suffix in _LISTS:
            graph = parse_edge_list(text, n, weight or "weight", options, bool(directed))
        else:
            graph = _parse_graph(suffix, text, weight or "weight", bool(directed))
        if n not in (None, graph.n_vertices):
            raise ValueError(f"n={n}, but the file has {graph.n_vertices:,} vertices; omit n")
        arcs = graph._listed_arcs
        is_directed = arcs is not None and np.any(arcs.one_way)
        if directed and not is_directed and suffix not in (*_LISTS, "mtx"):
            raise ValueError("directed=True, but the file's edges have no directions; leave it out")
    if is_directed and directed is False:
        arcs = None
    if weight is None:
        arcs = arcs and arcs._replace(weights=None)
        graph = dataclasses.replace(graph, _weights=None, _loops=None)
    return dataclasses.replace(graph, _listed_arcs=arcs)


def _parse_graph(suffix: str, text: str, weight: str, directed: bool) -> Graph:
    if suffix in get_args(NumberedFormat) and weight != "weight":
        raise ValueError(f"weight={weight!r}, but a .{suffix} file names no weights; leave it out")
    if suffix in _GRAPHS:
        return _GRAPHS[suffix](text)
    from engine.readers.networks import parse_network

    return parse_network(suffix, text, weight, directed)


@shown_as("reading")
def read_matrix(
    path: PathLike,
    transpose: bool = False,
    *,
    normalize: bool = False,
    format: MatrixFormat | None = None,
    sep: str | None = None,
    header: bool | None = None,
    columns: str | Sequence[str | int] | None = None,
) -> FiniteChain:
    """Read a finite chain from a file of its transition matrix, which may be compressed.

    Parameters
    ----------
    path : str or path
        A table (``.csv``, ``.tsv``, ``.txt``, ``.dat``, ``.xlsx``), Matrix Market (``.mtx``),
        ``.npy``, ``.npz``, or the ``.tra`` of PRISM or Storm. A table is square, with labels on
        its rows, its columns, both or neither, or has the columns ``from``, ``to`` and
        ``probability``. Its entries may be decimals (with a point or a comma), percentages or
        fractions. Labels are integers if all are written as integers, and text otherwise.
    transpose : bool
        Whether the file's columns, not its rows, are the states that steps start from.
    normalize : bool
        Whether the entries are counts or weights. Each row is then divided by its sum, after any
        transposing. Empty cells are 0, and repeated transitions add up.
    format, sep, header : optional
        As for `read_graph`.
    columns : sequence, optional
        The columns of from, to and the value, by name or by number from 1. The table is then a
        list of transitions. With `normalize` and no column of values, each row is one step.

    Returns
    -------
    FiniteChain
    """
    options = Options.checked(sep, header, columns)
    file = Path(path)
    with prefixed(f"{file}: "):
        suffix = _format(file, format, "matrix", get_args(MatrixFormat), options)
        if suffix in _MATRICES:
            matrix, labels = _MATRICES[suffix](file)
        else:
            matrix, labels = parse_matrix(*_text(file, suffix, options), normalize)
        matrix = matrix.T if transpose else matrix
        if normalize:
            counts = square_csr(matrix, labels, "the matrix of counts")[0]
            refuse_totals(counts, labels)
            matrix = normalized(counts, labels)
        return FiniteChain(matrix, labels)


@shown_as("reading")
def read_model(
    path: PathLike, *, evidence: PathLike | None = "auto", scan: Scan = "random"
) -> SpinSystem:
    """Read a pairwise graphical model from a UAI file, MARKOV or BAYES, which may be compressed.

    Variable i is vertex i. A state's weight is the product of the file's factors, and is 0 if it
    disagrees with the evidence. So `count` gives the file's Z, or the probability of the evidence.

    Parameters
    ----------
    path : str or path
        ``NAME.uai``, or ``NAME.uai.LG`` if its tables hold natural logarithms.
    evidence : "auto", str, path or None
        The file of observed values. By default that is ``NAME.uai.evid`` if it lies beside the
        model, since published answers assume it; a warning then says so. None takes no evidence.
    scan : {"random", "systematic"}
        As for `SpinSystem`.

    Returns
    -------
    SpinSystem
    """
    file = Path(path)
    with prefixed(f"{file}: "):
        suffix = _format(file, None, "model", ["uai", "lg"], NO_OPTIONS)
        factors = Factors(read_text(file), are_logs=suffix == "lg")
    if not isinstance(evidence, str | os.PathLike | None):
        raise arguments.refusal("evidence", evidence, "the name of a file, or None")
    source = _evidence_beside(file) if evidence == "auto" else evidence
    observed = {}
    if source is not None:
        with prefixed(f"{source}: "):
            observed = parse_evidence(read_text(Path(source)), factors.sizes)
    with prefixed(f"{file}, with the evidence in {source}: " if observed else f"{file}: "):
        model = factors.model(observed, scan)
    if observed and evidence == "auto":
        warnings.warn(
            f"fixed {len(observed):,} of the variables, by the evidence in {source}; to leave "
            "them free, pass evidence=None (the option --evidence none)",
            stacklevel=3,
        )
    return model


def _evidence_beside(file: Path) -> Path | None:
    stems = [plain_name(file), re.sub(r"(?i)\.lg$", "", plain_name(file))]
    names = [stem + ending for stem in stems for ending in (".evid", ".EVID", ".evid.gz")]
    return next(filter(Path.is_file, map(file.with_name, names)), None)


def _text(file: Path, suffix: str, options: Options) -> tuple[str, Options]:
    if suffix == "xlsx":
        return sheet_as_text(file), options._replace(sep="\t")
    return read_text(file), options


def _format(file: Path, given: Any, kind: str, known: Sequence[str], options: Options) -> str:
    """Return the suffix that names the format, in lower case and with no dot."""
    suffix = str(given or Path(plain_name(file)).suffix).lower().lstrip(".")
    if suffix == "qubo":
        raise ValueError(BINARY_MODEL)
    if suffix not in known:
        if kind == "graph" and not given and _EDGE_LIST_NAMES.fullmatch(plain_name(file)):
            return "txt"
        option = "" if kind == "model" else ", or pass one without its dot as format= (--format)"
        listed = ", .".join(known)
        raise ValueError(f"'.{suffix}' names no {kind} format; use one of .{listed}{option}")
    if options != NO_OPTIONS and suffix not in _LISTS:
        raise ValueError(f"sep, header and columns are for tables, not .{suffix}; leave them out")
    return suffix
