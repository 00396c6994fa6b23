"""Detailed balance: whether a matrix is reversible, and the stationary law that then follows."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from engine.data.matrices import ROUNDOFF, Sparse

_TOLERANCE = 1e-9  # the relative difference at which two flows are unequal


class Balance(NamedTuple):
    """A law whose flow from x to y is that from y to x, for all x and y."""

    law: np.ndarray
    log_least: float  # of its least probability, which may have underflowed in `law`
    imbalance: float  # a bound on the relative difference of two such flows
    error: float  # a bound on its L1 distance from the stationary law


def detailed_balance(P: Sparse) -> Balance | None:
    """Return the law of an irreducible matrix that is reversible to nine digits, or else None.

    Examples
    --------
    >>> detailed_balance(sparse.csr_array([[0.75, 0.25], [0.75, 0.25]])).law
    array([0.75, 0.25])
    """
    n = P.shape[0]
    P = P if P.has_sorted_indices else P.sorted_indices()
    back = P.T.tocsr()
    if not (np.array_equal(P.indptr, back.indptr) and np.array_equal(P.indices, back.indices)):
        return None
    order, parents = sparse.csgraph.breadth_first_order(P, 0)
    if len(order) < n:
        return None
    # Weights can span more than floats do, so each is held as a mantissa and a power of 2.
    sources, targets = P.tocoo(copy=False).coords
    forth, forth_powers = np.frexp(P.data)
    backward, backward_powers = np.frexp(back.data)
    ratios = forth / backward
    ratio_powers = forth_powers - backward_powers

    # Balance along a spanning tree fixes the weights. Each round doubles the paths to the root.
    in_tree = parents[targets] == sources
    weights = np.ones(n)
    powers = np.zeros(n, np.int64)
    weights[targets[in_tree]] = ratios[in_tree]
    powers[targets[in_tree]] = ratio_powers[in_tree]
    parents[0] = 0
    while parents.any():
        weights, carried = np.frexp(weights * weights[parents])
        powers += powers[parents] + carried
        parents = parents[parents]

    # Every other transition must agree with them.
    excess_powers = (powers[sources] + ratio_powers - powers[targets]).clip(-8, 8)
    flow_ratios = np.ldexp(weights[sources] * ratios / weights[targets], excess_powers)
    imbalance = float(np.abs(flow_ratios - 1).max(initial=0)) + 6 * ROUNDOFF
    if imbalance > _TOLERANCE:
        return None
    powers -= powers.max()
    law = np.ldexp(weights, powers)
    log_least = float((np.log(weights) + powers * math.log(2)).min() - np.log(law.sum()))
    # By the Markov chain tree theorem, a relative error s in the rates out of each of n states
    # gives each probability one of at most about 2 n s. Here s is half of the imbalance. Scaling a
    # row to a sum of exactly 1 scales that state's weight too.
    error = math.expm1(n * imbalance) + 6 * ROUNDOFF * (float(np.diff(P.indptr).max()) + 16)
    return Balance(law / law.sum(), log_least, imbalance, error)
