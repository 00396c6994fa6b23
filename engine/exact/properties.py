"""The structure of a chain: classes, period, reversibility and spectrum."""

from typing import Any

import numpy as np

from engine import structure
from engine.chains.base import Chain
from engine.chains.hypercube import Hypercube
from engine.exact.enumeration import matrix, solved, transitions
from engine.exact.limits import ROUNDOFF, too_large
from engine.stationary import recurrent_states

_BALANCE = 1e-9  # the relative difference at which two flows are unequal
_DENSE = 2_000  # states whose eigenvalues are all computed
_LANCZOS_WORK = 100_000_000


def is_irreducible(chain: Chain) -> bool:
    """Return whether every state can reach every other.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> is_irreducible(FiniteChain([[0.5, 0.5], [0, 1]]))
    False
    """
    return isinstance(chain, Hypercube) or structure.is_irreducible(transitions(chain))


def period(chain: Chain) -> int:
    """Return gcd {t: P^t(x, x) > 0} on the closed class; for several, the least common multiple.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> period(FiniteChain([[0, 1], [1, 0]]))
    2
    """
    return 1 if isinstance(chain, Hypercube) else structure.period(transitions(chain))


def closed_classes(chain: Chain) -> list[list[Any]]:
    """Return the states of each communicating class that is never left.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> closed_classes(FiniteChain([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]], ["lost", "on", "won"]))
    [['lost'], ['won']]
    """
    finite = matrix(chain)
    labels = finite.labels or range(finite.n_states)
    return [[labels[i] for i in members] for members in structure.closed_classes(finite.P)]


def is_reversible(chain: Chain) -> bool:
    """Return whether pi(x) P(x, y) = pi(y) P(y, x) for all x and y, to nine digits.

    The chain must have one closed class. The test is relative, so it sees the smallest flows.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> is_reversible(FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]))
    False
    """
    from scipy.sparse.csgraph import breadth_first_order

    if isinstance(chain, Hypercube):
        return True
    states = recurrent_states(P := transitions(chain))
    P = P[states][:, states].sorted_indices()
    back = P.T.tocsr()
    if not (np.array_equal(P.indptr, back.indptr) and np.array_equal(P.indices, back.indices)):
        return False
    # Balance along a spanning tree fixes log pi; every other transition must agree with it.
    sources, targets = P.tocoo().coords
    ratios = np.log(P.data) - np.log(back.data)
    order, parents = breadth_first_order(P, 0)
    log_pi, in_tree = np.zeros(len(states), np.longdouble), parents[targets] == sources
    log_pi[targets[in_tree]] = ratios[in_tree]
    for state in order[1:]:
        log_pi[state] += log_pi[parents[state]]
    return bool(np.abs(log_pi[targets] - log_pi[sources] - ratios).max() <= _BALANCE)


def spectral_gap(chain: Chain) -> float:
    """Return the absolute spectral gap, 1 - max |lambda| over the eigenvalues after the first.

    It is 0 for a chain that is periodic or has several closed classes. Above 2,000 states the
    chain must be irreducible and reversible. Without reversibility, eigenvalues can be far more
    sensitive to rounding than distances are.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> round(spectral_gap(FiniteChain([[0.9, 0.1], [0.3, 0.7]])), 12)
    0.4
    """
    if isinstance(chain, Hypercube):
        return 1 / chain.n if chain.walk == "lazy" else 2 / (chain.n + 1)
    P = transitions(chain)
    n = P.shape[0]
    if len(structure.closed_classes(P)) > 1 or structure.period(P) > 1:
        return 0.0
    symmetric = is_irreducible(chain) and is_reversible(chain)
    if symmetric:
        P = P.sqrt().multiply(P.T.sqrt())  # similar to P, by the diagonal matrix sqrt(pi)
    if n <= _DENSE:
        values = np.linalg.eigvalsh(P.toarray()) if symmetric else np.linalg.eigvals(P.toarray())
        gap = 1 - np.sort(np.append(0, np.abs(values)))[-2]
    elif symmetric:
        gap = 1 - _second_modulus(P, np.sqrt(solved(chain)[0]))
    else:
        raise too_large(f"the {n:,} states are over {_DENSE:,}, and not one reversible class")
    if gap < 100 * ROUNDOFF * (16 + np.sqrt(n)):
        raise too_large(f"the spectral gap ({gap:.1g} as computed) is lost in rounding")
    return float(gap)


def _second_modulus(S: Any, top: np.ndarray) -> float:
    """Lanczos iteration on a symmetric matrix, with its top eigenvector removed."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    n = len(top)
    rest = LinearOperator((n, n), lambda v: S @ v - top * (top @ v), dtype=np.float64)
    guess, restarts = np.random.default_rng(0).normal(size=n), _LANCZOS_WORK // (S.nnz + 20 * n)
    try:
        return abs(eigsh(rest, 1, v0=guess, tol=1e-12, maxiter=restarts + 1)[0][0])
    except ArpackError:
        raise too_large(f"the second eigenvalue of {n:,} states was not isolated") from None
