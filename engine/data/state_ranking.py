"""Starts and a statistic for lower bounds on a matrix. Any choice is valid; these are good."""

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


def slowest_mode_ends(P: Any, steps: int) -> tuple[int, int]:
    """Return the states at which the slowest eigenfunction is least and greatest, about.

    This is power iteration on the lazy chain, until the two states settle or `steps` run out.
    """
    f = np.random.default_rng(0).standard_normal(P.shape[0])
    ends = -1, -1
    for step in range(1, steps):
        f += P @ f
        if step % _STEPS == 0:
            f = (f - f.mean()) / (np.ptp(f) or 1)
        if step >= _STEPS**2 and step.bit_count() == 1:  # a power of 2
            earlier = ends
            ends = int(f.argmin()), int(f.argmax())
            if ends == earlier:
                break
    return int(f.argmin()), int(f.argmax())


def _visits(P: Any, weights: np.ndarray) -> np.ndarray:
    total = weights = weights.astype(float)
    for _ in range(_STEPS):
        weights = weights @ P
        total = total + weights
    return total
