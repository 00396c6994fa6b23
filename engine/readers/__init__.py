"""Graphs and transition matrices from files, with the format chosen by suffix."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.graphs import Graph
from engine.matrices import Labels
from engine.readers.delimited import parse_delimited
from engine.readers.dimacs import parse_dimacs
from engine.readers.text import format_suffix, read_text

if TYPE_CHECKING:
    from engine.chains.finite import FiniteChain

__all__ = ["read_graph", "read_matrix", "read_table"]

_FORMATS: dict[str, dict[str, Callable[[str], Any]]] = {
    "graph": {".col": parse_dimacs, ".dimacs": parse_dimacs},
    "matrix": dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], parse_delimited),
}


def read_graph(path: str | os.PathLike[str]) -> Graph:
    """Read a graph from a DIMACS ``.col`` file, which may be gzipped.

    The labels are the file's vertex numbers, from 1. Isolated vertices are kept. Repeated edges
    are merged and loops are dropped, with one warning.
    """
    graph: Graph = _read(Path(path), "graph")
    return graph


def read_matrix(path: str | os.PathLike[str], transpose: bool = False) -> FiniteChain:
    """Read a finite chain from a transition matrix in delimited text, which may be gzipped.

    Parameters
    ----------
    path : str or path
        A ``.csv``, ``.tsv``, ``.txt`` or ``.dat`` file, with labels on its rows, its columns, both
        or neither. Entries may be decimals (with a point or a comma), percentages or fractions.
        Labels are integers if all are written as integers, and text otherwise.
    transpose : bool
        Whether the file's columns, not its rows, sum to 1.
    """
    from engine.chains.finite import FiniteChain

    matrix, labels = read_table(path, transpose)
    try:
        return FiniteChain(matrix, labels)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_table(path: str | os.PathLike[str], transpose: bool = False) -> tuple[Any, Labels | None]:
    """Return the square matrix in a file and its labels, without checking the row sums."""
    matrix, labels = _read(Path(path), "matrix")
    return (matrix.T if transpose else matrix), labels


def _read(path: Path, kind: str) -> Any:
    parsers, suffix = _FORMATS[kind], format_suffix(path)
    try:
        if suffix not in parsers:
            raise ValueError(
                f"the suffix {suffix!r} names no {kind} format; use one of {', '.join(parsers)}"
            )
        return parsers[suffix](read_text(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
