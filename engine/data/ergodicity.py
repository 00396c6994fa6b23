"""Closed classes and periods: whether a finite chain forgets its start.

Every function takes a matrix as `engine.data.matrices.transition_matrix` returns it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from engine.data.matrices import Sparse
from engine.support.wording import listed


def closed_classes(P: Sparse) -> list[NDArray[np.intp]]:
    """Return the states of each communicating class that is never left, by first state."""
    states, classes = _closed_states(P)
    order = np.argsort(classes, kind="stable")
    return np.split(states[order], np.cumsum(np.bincount(classes))[:-1])


def is_irreducible(P: Sparse) -> bool:
    """Return whether every state can reach every other."""
    return len(closed_classes(P)[0]) == P.shape[0]


def period(P: Sparse) -> int:
    """Return the period of the closed class, or the least common multiple if there are several."""
    return _period(P, *_closed_states(P))


def recurrent_states(P: Sparse, labels: Sequence[Any] | None = None) -> NDArray[np.intp]:
    """Return the states of the closed class, or raise a ValueError if there are several."""
    states, classes = _closed_states(P)
    if not classes.any():
        return states
    names = labels or range(P.shape[0])

    def members(c: int) -> str:
        return "{" + listed(states[classes == c], lambda i: repr(names[i])) + "}"

    n_classes = classes.max() + 1
    shown = listed(range(n_classes), members)
    raise ValueError(
        f"the chain has {n_classes:,} closed classes ({shown}), so copies started in different "
        "ones never meet and there is no unique stationary distribution; restrict the matrix to "
        "one class, or add transitions between them"
    )


def require_convergent(P: Sparse, labels: Sequence[Any] | None = None) -> None:
    """Raise a ValueError unless the chain tends to one stationary law from every start.

    That takes a single closed class, of period 1. Transient states do no harm.
    """
    states = recurrent_states(P, labels)
    cycle = _period(P, states, np.zeros_like(states))
    if cycle > 1:
        raise ValueError(
            f"the chain is periodic with period {cycle}, so it never converges; "
            "use the lazy chain (P + I) / 2, which has the same stationary distribution"
        )


def _closed_states(P: Sparse) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the states in closed classes, and their classes numbered by first state."""
    n = P.shape[0]
    component = np.zeros(n, np.intp)
    if P.nnz < n * n:
        _, component = sparse.csgraph.connected_components(P, connection="strong")
    if not component.any():
        return np.arange(n), component
    sources = np.repeat(component, np.diff(P.indptr))
    closed = np.ones(n, dtype=bool)
    closed[sources[sources != component[P.indices]]] = False
    states = np.flatnonzero(closed[component])
    _, first, classes = np.unique(component[states], return_index=True, return_inverse=True)
    return states, np.argsort(np.argsort(first))[classes]


def _period(P: Sparse, states: NDArray[np.intp], classes: NDArray[np.intp]) -> int:
    """A class's period is the gcd of depth(u) + 1 - depth(v) over its steps u -> v."""
    if np.unique(classes[P.diagonal()[states] > 0]).size == classes.max() + 1:
        return 1
    _, first = np.unique(classes, return_index=True)
    depth = sparse.csgraph.dijkstra(P, indices=states[first], unweighted=True, min_only=True)
    rows = P[states]
    slips = np.repeat(depth[states] + 1, np.diff(rows.indptr)) - depth[rows.indices]
    periods = np.zeros(first.size, dtype=np.int64)
    np.gcd.at(periods, classes, np.gcd.reduceat(slips.astype(np.int64), rows.indptr[:-1]))
    return math.lcm(*np.unique(periods).tolist())
