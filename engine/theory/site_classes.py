"""Vertices of one degree, merged so that a recursion over a large graph has few unknowns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine.data.graphs import Graph

_MAX_UNMERGED = 16_000  # vertices plus ends of edges; a larger graph is merged by degree


@dataclass(frozen=True, eq=False)
class SiteClasses:
    """Classes of vertices, each with a list of neighbors whose values bound any member's.

    Attributes
    ----------
    sizes, degrees : ndarray
        Of each class.
    neighbors : ndarray
        The lists, end to end, as places in `table`.
    """

    sizes: NDArray[np.int64]
    degrees: NDArray[np.int64]
    neighbors: NDArray[np.int64]

    @cached_property
    def owners(self) -> NDArray[np.int64]:
        """The class whose list holds each entry of `neighbors`."""
        return np.repeat(np.arange(len(self.degrees)), self.degrees)

    def table(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each class's value, and then for each class the largest value up to it."""
        return np.concatenate([values, np.maximum.accumulate(values, axis=-1)], axis=-1)

    def around(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each class, a bound on the sum of the values of any member's neighbors."""
        sums = np.bincount(self.owners, self.table(values)[self.neighbors], len(self.degrees))
        return sums.astype(np.float64, copy=False)


def site_classes(graph: Graph) -> SiteClasses:
    """Merge the vertices of each degree, if that loses nothing or if the graph is large."""
    merged = by_degree(graph)
    lossless = (merged.neighbors < len(merged.degrees)).all()
    if lossless or graph.n_vertices + len(graph.indices) > _MAX_UNMERGED:
        return merged
    return SiteClasses(np.ones_like(graph.degrees), graph.degrees, graph.indices.astype(np.int64))


def by_degree(graph: Graph) -> SiteClasses:
    """One class for each degree, in ascending order."""
    counts = np.bincount(graph.degrees)
    degrees = np.flatnonzero(counts)
    n_classes = len(degrees)
    if n_classes == 1:
        return SiteClasses(counts[degrees], degrees, np.zeros(graph.max_degree, np.int64))
    classes = (np.cumsum(counts > 0) - 1)[graph.degrees]
    # Sort each vertex's neighbors by class, and lay its list over those of the rest of its class.
    rows = np.repeat(np.arange(graph.n_vertices) * n_classes, graph.degrees)
    near = np.sort(rows + classes[graph.indices]) - rows
    shifts = (np.cumsum(degrees) - degrees)[classes] - graph.indptr[:-1]
    places = np.arange(len(near)) + np.repeat(shifts, graph.degrees)
    lowest = np.full(degrees.sum(), n_classes)
    highest = np.zeros_like(lowest)
    np.minimum.at(lowest, places, near)
    np.maximum.at(highest, places, near)
    # Where members disagree, the neighbor stands for the worst of all classes up to the highest.
    neighbors = np.where(lowest == highest, highest, n_classes + highest)
    return SiteClasses(counts[degrees], degrees, neighbors)
