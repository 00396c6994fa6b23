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
    n = P.shape[0]
    if P.nnz == n * n:
        return [np.arange(n)]
    count, component = sparse.csgraph.connected_components(P, connection="strong")
    if count == 1:
        return [np.arange(n)]
    sources = np.repeat(component, np.diff(P.indptr))
    states = np.argsort(component, kind="stable")
    states = states[~np.isin(component[states], sources[sources != component[P.indices]])]
    classes = np.split(states, np.flatnonzero(np.diff(component[states])) + 1)
    return sorted(classes, key=lambda members: members[0])


def is_irreducible(P: Sparse) -> bool:
    """Return whether every state can reach every other."""
    return len(closed_classes(P)[0]) == P.shape[0]


def period(P: Sparse) -> int:
    """Return the period of the closed class, or the least common multiple if there are several."""
    return _period(P, closed_classes(P))


def recurrent_states(P: Sparse, labels: Sequence[Any] | None = None) -> NDArray[np.intp]:
    """Return the states of the closed class, or raise a ValueError if there are several."""
    classes = closed_classes(P)
    if len(classes) == 1:
        return classes[0]
    names = labels or range(P.shape[0])
    shown = listed(classes, lambda members: "{" + listed(members, lambda i: repr(names[i])) + "}")
    raise ValueError(
        f"the chain has {len(classes):,} closed classes ({shown}), so copies started in different "
        "ones never meet and there is no unique stationary distribution; restrict the matrix to "
        "one class, or add transitions between them"
    )


def require_convergent(P: Sparse, labels: Sequence[Any] | None = None) -> None:
    """Raise a ValueError unless the chain tends to one stationary law from every start.

    That takes a single closed class, of period 1. Transient states do no harm.
    """
    if (cycle := _period(P, [recurrent_states(P, labels)])) > 1:
        raise ValueError(
            f"the chain is periodic with period {cycle}, so it never converges; "
            "use the lazy chain (P + I) / 2, which has the same stationary distribution"
        )


def _period(P: Sparse, classes: list[NDArray[np.intp]]) -> int:
    """A class's period is the gcd of depth(u) + 1 - depth(v) over its steps u -> v."""
    holds = P.diagonal() > 0
    if all(holds[members].any() for members in classes):
        return 1
    states = np.concatenate(classes)
    firsts = np.cumsum([0, *map(len, classes[:-1])])  # of each class, among `states`
    depth = sparse.csgraph.dijkstra(P, indices=states[firsts], unweighted=True, min_only=True)
    rows = P[states]
    slips = np.repeat(depth[states] + 1, np.diff(rows.indptr)) - depth[rows.indices]
    return math.lcm(*np.gcd.reduceat(slips.astype(np.int64), rows.indptr[firsts]).tolist())
