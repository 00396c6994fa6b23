"""Sums of a term for each site and a term for each edge, over many states."""

import numpy as np

from ..jit import call


def sum_terms(
    places: np.ndarray,
    sites: np.ndarray,
    edges: np.ndarray,
    pairs: np.ndarray,
    kinds: np.ndarray,
    strengths: np.ndarray,
) -> np.ndarray:
    """For each row x of `places`: the sum of sites[v, x_v] and strengths[e] * pairs[kinds[e]].

    The table of edge e is read at the values of its two ends. The order of the sum is fixed.
    """
    totals = np.zeros(len(places))
    by_site = np.ascontiguousarray(places.T, np.uint16)
    call(_fill, by_site, sites, edges, pairs, kinds, strengths, totals)
    return totals


def _fill(
    by_site: np.ndarray,
    sites: np.ndarray,
    edges: np.ndarray,
    pairs: np.ndarray,
    kinds: np.ndarray,
    strengths: np.ndarray,
    totals: np.ndarray,
) -> None:
    # The states are the inner loop, so that successive additions are independent.
    for v in range(len(sites)):
        for i in range(len(totals)):
            totals[i] += sites[v, by_site[v, i]]
    for e in range(len(edges)):
        first = np.uint32(edges[e, 0])
        second = np.uint32(edges[e, 1])
        kind = np.uint32(kinds[e])
        strength = strengths[e]
        for i in range(len(totals)):
            totals[i] += strength * pairs[kind, by_site[first, i], by_site[second, i]]
