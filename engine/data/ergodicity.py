"""Closed classes and periods: whether a finite chain forgets its start.

Every function takes a matrix as `engine.data.matrices.transition_matrix` returns it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.matrices import Sparse

_SHOWN = 6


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


def require_convergent(P: Sparse, labels: Sequence[Any] | None = None) -> None:
    """Raise a ValueError unless the chain tends to one stationary law from every start.

    That takes a single closed class, of period 1. Transient states do no harm.
    """
    states, classes = _closed_states(P)
    n_classes = int(classes.max()) + 1
    if n_classes > 1:
        shown = [_describe(states[classes == c], labels) for c in range(min(n_classes, _SHOWN))]
        raise ValueError(
            f"the chain has {n_classes:,} closed classes ({_join(shown, n_classes)}), so copies "
            "started in different ones never meet and there is no unique stationary "
            "distribution; restrict the matrix to one class, or add transitions between them"
        )
    cycle = _period(P, states, classes)
    if cycle > 1:
        raise ValueError(
            f"the chain is periodic with period {cycle}, so it never converges; "
            "use the lazy chain (P + I) / 2, which has the same stationary distribution"
        )


def _closed_states(P: Sparse) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the states in closed classes, and their classes numbered by first state."""
    from scipy.sparse.csgraph import connected_components

    n_components, component = connected_components(P, connection="strong")
    if n_components == 1:
        return np.arange(P.shape[0]), np.zeros(P.shape[0], np.intp)
    sources = np.repeat(component, np.diff(P.indptr))
    closed = np.ones(n_components, dtype=bool)
    closed[sources[sources != component[P.indices]]] = False
    states = np.flatnonzero(closed[component])
    _, first, classes = np.unique(component[states], return_index=True, return_inverse=True)
    return states, np.argsort(np.argsort(first))[classes]


def _period(P: Sparse, states: NDArray[np.intp], classes: NDArray[np.intp]) -> int:
    """A class's period is the gcd of depth(u) + 1 - depth(v) over its steps u -> v."""
    from scipy.sparse.csgraph import dijkstra

    if np.unique(classes[P.diagonal()[states] > 0]).size == classes.max() + 1:
        return 1
    _, first = np.unique(classes, return_index=True)
    depth = dijkstra(P, indices=states[first], unweighted=True, min_only=True)
    rows = P[states]
    slips = np.repeat(depth[states] + 1, np.diff(rows.indptr)) - depth[rows.indices]
    periods = np.zeros(first.size, dtype=np.int64)
    np.gcd.at(periods, classes, np.gcd.reduceat(slips.astype(np.int64), rows.indptr[:-1]))
    return math.lcm(*np.unique(periods).tolist())


def _describe(states: NDArray[np.intp], labels: Sequence[Any] | None) -> str:
    shown = [repr(i if labels is None else labels[i]) for i in states[:_SHOWN].tolist()]
    return "{" + _join(shown, states.size) + "}"


def _join(shown: list[str], total: int) -> str:
    rest = total - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
