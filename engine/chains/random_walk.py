"""The random walk on a network, which may have weights, directions and loops."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from engine.chains.base import Record, remembered
from engine.chains.finite import FiniteChain
from engine.data import ergodicity
from engine.data.balance import Balance
from engine.data.matrices import ROUNDOFF, TINY, Sparse
from engine.data.simplifying import as_adjacency
from engine.support import arguments


class RandomWalk(FiniteChain):
    """The walk that holds with probability `laziness`, or else follows an edge.

    An edge is chosen in proportion to its weight. A state is a vertex's label, and the walk works
    wherever a `FiniteChain` does. On an undirected graph, the stationary law is in proportion to
    the weighted degrees. A loop counts once, as in NetworkX's adjacency matrix.

    Parameters
    ----------
    graph : NetworkX graph, adjacency matrix, DataFrame, or the result of `read_graph`
        A directed graph or an unsymmetric matrix keeps its directions, from row to column.
        Parallel edges add up.
    laziness : float
        At least 0 and below 1.
    weight : str or None
        The attribute of a NetworkX graph's edges that holds their weights. None gives every edge
        the weight 1.
    largest_component : bool
        Whether to walk on the largest (strongly) connected component alone. Otherwise a graph
        that has several is refused.

    Attributes
    ----------
    P : scipy.sparse.csr_array
    labels : tuple or None
        The vertices in the order of the rows of `P`, or None if they are 0 to n-1 in order.
    n_states : int
    laziness : float
        The probability of holding.

    Examples
    --------
    >>> RandomWalk([[0, 1, 0], [1, 0, 3], [0, 3, 0]])
    RandomWalk(3 vertices, undirected, laziness=0.5)
    """

    laziness: float
    _degrees: np.ndarray | None  # with weights; None if the graph is directed
    kind = "RandomWalk"

    def __init__(
        self,
        graph: Any,
        laziness: float = 0.5,
        *,
        weight: str | None = "weight",
        largest_component: bool = False,
    ) -> None:
        if not 0 <= (laziness := arguments.finite("laziness", laziness)) < 1:
            raise arguments.refusal("laziness", laziness, "a number of at least 0 and below 1")
        moves, labels = _connected(*as_adjacency(graph, weight), largest_component)
        n = len(labels)
        degrees = moves @ np.ones(n)
        if not degrees.all():
            raise ValueError(
                f"vertex {labels[0]!r} has no way out within its component; give the graph edges "
                "that lead back (or for a file, pass directed=False)"
            )
        if moves.data.min() / degrees.sum() < TINY:
            raise ValueError("the weights span more than floats can hold; drop the least of them")
        is_directed = (moves != moves.T).nnz > 0
        moves.data /= np.repeat(degrees, np.diff(moves.indptr))
        moves.data *= 1 - laziness
        P = moves + laziness * sparse.eye_array(n, format="csr")
        is_numbered = labels == range(n) or all(
            type(v) is int and v == i for i, v in enumerate(labels)
        )
        self._set_matrix(P, None if is_numbered else tuple(labels))
        self._set(laziness=laziness, _degrees=None if is_directed else degrees)

    def __repr__(self) -> str:
        kind = "directed" if self._degrees is None else "undirected"
        return f"RandomWalk({self.n_states:,} vertices, {kind}, laziness={self.laziness:g})"

    def to_record(self) -> Record:
        settings, arrays = super().to_record()
        degrees = {} if self._degrees is None else {"degrees": self._degrees}
        return Record({**(settings or {}), "laziness": self.laziness}, arrays | degrees)

    @classmethod
    def from_record(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        checked = FiniteChain.from_record(settings, arrays)
        P = checked.P.copy()
        P.data[:] = arrays["data"]  # the check may have rescaled a row in its last digit
        walk = cls.__new__(cls)
        walk._set_matrix(P, checked.labels)
        walk._set(laziness=settings["laziness"], _degrees=arrays.get("degrees"))
        return walk

    @remembered
    def balance(self) -> Balance | None:
        if self._degrees is None:
            return super().balance()
        law = self._degrees / self._degrees.sum()
        # A degree's own error cancels in a flow, which leaves three roundings in each direction.
        imbalance = 8 * ROUNDOFF
        # A degree rounds once for each edge, and their pairwise sum fewer than 60 times.
        error = 2 * ROUNDOFF * (float(np.diff(self.P.indptr).max()) + 32)
        return Balance(law, math.log(law.min()), imbalance, error)

    def law_and_error(self) -> tuple[np.ndarray, float]:
        if self._degrees is None or (balance := self.balance()) is None:
            return super().law_and_error()
        return balance.law, balance.error

    @remembered
    def require_convergence(self) -> None:
        if not self.laziness and (period := ergodicity.period(self.P)) > 1:
            raise ValueError(
                f"the walk is periodic with period {period}, so it never converges; "
                "raise laziness above 0"
            )


def _connected(
    weights: Sparse, labels: Sequence[Hashable], largest_component: bool
) -> tuple[Sparse, Sequence[Hashable]]:
    """Refuse a graph in which some vertex cannot reach another, or take its largest component."""
    count, component = sparse.csgraph.connected_components(weights, connection="strong")
    sizes = np.bincount(component)
    if count == 1:
        return weights, labels
    if not largest_component:
        how = "strongly connected" if (weights != weights.T).nnz else "connected"
        stuck = np.flatnonzero(np.diff(weights.indptr) == 0)
        example = f", and vertex {labels[stuck[0]]!r} has no way out" if stuck.size else ""
        raise ValueError(
            f"the graph is not {how}: it has {count:,} components{example}; to walk on the "
            f"largest, with {sizes.max():,} vertices of {len(labels):,}, pass "
            "largest_component=True"
        )
    first = sizes[component].argmax()  # of equal components, the one that comes first is taken
    kept = np.flatnonzero(component == component[first])
    return weights[kept][:, kept], [labels[v] for v in kept.tolist()]
