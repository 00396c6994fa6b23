"""Edges as an input lists them, with the directions and loops that a simple graph leaves out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from engine.data.matrices import Sparse
from engine.data.weights import Weights, attribute_weights


class Arcs(NamedTuple):
    """A list of edges, each of which leads from its tail to its head, and perhaps back."""

    tails: NDArray[Any]
    heads: NDArray[Any]
    weights: Weights
    one_way: bool | NDArray[np.bool] = True  # for all the edges, or for each
    are_parallel: bool = False  # whether repeats without weights count 1 each, or are copies

    def matrix(self, n: int) -> Sparse:
        """Return the weight from each vertex to each. A loop counts once, as in NetworkX."""
        if isinstance(self.weights, str):
            raise ValueError(f"{self.weights}; to ignore the weights, pass weight=None")
        weights = np.ones(len(self.tails)) if self.weights is None else self.weights
        back = (self.tails != self.heads) & np.logical_not(self.one_way)
        ends = np.append(self.tails, self.heads[back]), np.append(self.heads, self.tails[back])
        matrix = sparse.csr_array((np.append(weights, weights[back]), ends), shape=(n, n))
        return matrix.sign() if self.weights is None and not self.are_parallel else matrix


def networkx_arcs(
    source: Any, weight: str, fallbacks: Sequence[str] = (), *, is_marked: bool = True
) -> tuple[Arcs, bool]:
    """Return a NetworkX graph's edges, and whether any of its loops is given a weight.

    The edges of a multigraph count 1 each if they have no weights. But if it comes from a file that
    is not marked as a multigraph (`is_marked`), such repeats are copies of one edge.
    """
    index = {node: i for i, node in enumerate(source)}
    defaults = source.graph.get("edge_default")  # GraphML's
    attributes = [defaults | data if defaults else data for _, _, data in source.edges(data=True)]
    weights, key = attribute_weights(attributes, weight, fallbacks)
    ends = np.fromiter((index[end] for pair in source.edges() for end in pair), dtype=np.int64)
    tails, heads = ends[0::2], ends[1::2]
    listed = None if key is None and not isinstance(weights, str) else weights
    arcs = Arcs(tails, heads, listed, source.is_directed(), source.is_multigraph() and is_marked)
    return arcs, any(attributes[i].get(key, 0) != 0 for i in np.flatnonzero(tails == heads))
