"""A proper coloring to start from."""

from typing import NamedTuple

import numpy as np

from ...jit import call


class Greedy(NamedTuple):
    """A coloring with at most degeneracy + 1 colors."""

    colors: np.ndarray
    degeneracy: int
    order: np.ndarray  # of the vertices: none has more earlier neighbors than the degeneracy


def smallest_last(indptr: np.ndarray, indices: np.ndarray) -> Greedy:
    """Color a CSR graph in the reverse of an order that removes vertices of least degree.

    NetworkX has this ordering too, but takes minutes on a million vertices.
    """
    degrees = np.diff(indptr)
    order = np.argsort(degrees, kind="stable")
    firsts = np.searchsorted(degrees[order], np.arange(degrees.max() + 2))
    colors = np.full(len(degrees), -1)
    call(_peel_and_color, indptr, indices, degrees, order, np.argsort(order), firsts, colors)
    return Greedy(colors, int(degrees.max()), order[::-1])


def _peel_and_color(
    indptr: np.ndarray,
    indices: np.ndarray,
    degrees: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    firsts: np.ndarray,
    colors: np.ndarray,
) -> None:
    """Keep `order` sorted by remaining degree while removing from its front; color in reverse."""
    for i in range(len(order)):
        v = order[i]
        for w in indices[indptr[v] : indptr[v + 1]]:
            if degrees[w] > degrees[v]:
                # Swap w to the front of the vertices of its degree, and move that boundary past it:
                # it is now the last of those with one less.
                front = firsts[degrees[w]]
                other = order[front]
                order[front] = w
                order[places[w]] = other
                places[other] = places[w]
                places[w] = front
                firsts[degrees[w]] += 1
                degrees[w] -= 1
    # Reuse the array: taken_at[c] == v says that a neighbor of v has color c.
    taken_at = firsts
    taken_at[:] = -1
    for v in order[::-1]:
        for w in indices[indptr[v] : indptr[v + 1]]:
            if colors[w] >= 0:
                taken_at[colors[w]] = v
        colors[v] = 0
        while taken_at[colors[v]] == v:
            colors[v] += 1
