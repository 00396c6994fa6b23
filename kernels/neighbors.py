"""A graph laid out for branch-free visits to a vertex's neighbors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, i64, keep_serial
from kernels.jit import Constant, constant, inline

_WIDTHS = 2, 3, 4, 6, 8, 12, 16  # each one is compiled separately
_STRIDE = 4
_MISPREDICTION = 24  # what a missed branch costs, in neighbor visits


class Neighbors(NamedTuple):
    """The first few neighbors of each vertex in a table, and any others in lists.

    Both are padded with the vertex number n, whose cell the update rule keeps neutral.
    """

    width: Constant  # its length is the table's width, and so known when compiling
    table: np.ndarray
    spills: Constant  # empty if the table holds every neighbor
    starts: np.ndarray
    rest: np.ndarray

    def largest_degree(self) -> int:
        """The most visits that `fold` makes, padding included."""
        return len(self.width) + int(np.diff(self.starts).max())


def neighbors(indptr: np.ndarray, indices: np.ndarray, like: Neighbors | None = None) -> Neighbors:
    """Lay out a CSR graph like a graph that holds it, or so that the average visit is cheapest."""
    n, degrees = len(indptr) - 1, np.diff(indptr)
    shares = np.bincount(degrees) / n

    def cost(width: int) -> float:
        spilled = shares[width + 1 :]
        visits = spilled @ (np.arange(len(spilled)) + _STRIDE)
        return width + visits + _MISPREDICTION * spilled.sum()

    width = min(_WIDTHS, key=cost) if like is None else len(like.width)
    dtype = np.uint16 if n - (degrees == width).all() < 1 << 16 else np.uint32
    extra = np.maximum(degrees - width, 0)
    starts = np.concatenate([[0], np.cumsum(-(-extra // _STRIDE) * _STRIDE)])
    in_table = np.arange(len(indices)) < np.repeat(indptr[:-1] + width, degrees)
    table, rest = np.full((n, width), n).astype(dtype), np.full(starts[-1], n).astype(dtype)
    table[np.arange(width) < degrees[:, None]] = indices[in_table]
    shifts = np.repeat(starts[:-1] - (np.cumsum(extra) - extra), extra)
    rest[np.arange(len(shifts)) + shifts] = indices[~in_table]
    spills = constant(bool(len(rest))) if like is None else like.spills
    return Neighbors(constant(width), table.ravel(), spills, starts, rest)


@inline
def fold(graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any) -> Any:
    """Apply `total = visit(total, w, context)` to each neighbor w of v, and to the padding."""
    return fold_rest(graph, v, visit, fold_table(graph, v, visit, total, context), context)


@inline
def fold_table(
    graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any
) -> Any:
    """The part of `fold` that is in the table."""
    for k in range(len(graph.width)):
        total = visit(total, i64(at(graph.table, v * len(graph.width) + k)), context)
    return total


@inline
def fold_rest(graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any) -> Any:
    """The part of `fold` that is not."""
    if len(graph.spills):
        first, end = at(graph.starts, v), at(graph.starts, v + 1)
        while first < end:
            keep_serial()
            for k in range(_STRIDE):
                total = visit(total, i64(at(graph.rest, first + k)), context)
            first += _STRIDE
    return total
