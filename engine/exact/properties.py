"""The structure of a chain: classes, period, reversibility and spectrum."""

from typing import Any

import numpy as np

from engine.chains.base import Chain
from engine.chains.hypercube import Hypercube
from engine.data import ergodicity
from engine.data.stationary_law import recurrent_states
from engine.exact import spectrum
from engine.exact.enumeration import matrix, solved, transitions
from engine.exact.limits import too_large


def is_irreducible(chain: Chain) -> bool:
    """Return whether every state can reach every other.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> is_irreducible(FiniteChain([[0.5, 0.5], [0, 1]]))
    False
    """
    return isinstance(chain, Hypercube) or ergodicity.is_irreducible(transitions(chain))


def period(chain: Chain) -> int:
    """Return gcd {t: P^t(x, x) > 0} on the closed class; for several, the least common multiple.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> period(FiniteChain([[0, 1], [1, 0]]))
    2
    """
    return 1 if isinstance(chain, Hypercube) else ergodicity.period(transitions(chain))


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
    return [[labels[i] for i in members] for members in ergodicity.closed_classes(finite.P)]


def is_reversible(chain: Chain) -> bool:
    """Return whether pi(x) P(x, y) = pi(y) P(y, x) for all x and y, to nine digits.

    The chain must have one closed class. The test is relative, so it sees the smallest flows.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> is_reversible(FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]))
    False
    """
    if isinstance(chain, Hypercube):
        return True
    states = recurrent_states(P := transitions(chain))
    # The update of a random site balances the Gibbs weights, however small its chances are.
    if getattr(chain, "scan", None) == "random" or spectrum.is_balanced(P[states][:, states]):
        return True
    if P.data.min() < np.finfo(float).tiny:
        raise too_large("some chances underflow, so their flows cannot be compared")
    return False


def spectral_gap(chain: Chain) -> float:
    """Return the absolute spectral gap, 1 - max |lambda| over the eigenvalues after the first.

    It is 0 for a chain that is periodic or has several closed classes. A communicating class of
    over 2,000 states must be reversible.

    Raises
    ------
    TooLargeError
        Unless about six digits are sure. Without reversibility, eigenvalues can be far more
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
    if len(ergodicity.closed_classes(P)) > 1 or ergodicity.period(P) > 1:
        return 0.0
    return spectrum.gap(P, lambda: solved(chain)[0])
