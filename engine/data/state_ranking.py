"""A start and a statistic for lower bounds on a matrix. Any choice is valid; these are good."""

from typing import Any

import numpy as np

_STEPS = 16


def ranks(P: Any, origin: int) -> np.ndarray:
    """Rank the states by hops from `origin`, and then by how much it favors them early on."""
    from scipy.sparse.csgraph import dijkstra

    hops = dijkstra(P.copy(), indices=origin, unweighted=True)
    favor = _visits(P, np.arange(P.shape[0]) == origin) / _visits(P, np.ones(P.shape[0]))
    return np.lexsort((-favor, hops)).argsort()


def remote_state(P: Any) -> int:
    """Return a state that is far from the busiest one."""
    busiest = int(_visits(P, np.ones(P.shape[0])).argmax())
    return int(ranks(P.T, busiest).argmax())


def _visits(P: Any, weights: np.ndarray) -> np.ndarray:
    total = weights = weights.astype(float)
    for _ in range(_STEPS):
        weights = weights @ P
        total = total + weights
    return total
