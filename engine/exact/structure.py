"""The public calls on the matrix: its entries, classes, period, balance and spectrum."""

from typing import Any

from engine.chains.base import Chain
from engine.chains.finite import FiniteChain
from engine.data import ergodicity
from engine.exact.choice import exact_model
from engine.support.progress import shown_as


@shown_as("transition matrix")
def matrix(chain: Chain, x0: Any = None) -> FiniteChain:
    """Return a chain as a `FiniteChain`, whose labels are the chain's own states.

    Takes chains of up to 131,072 states, and fewer on a large graph. A `FiniteChain` is returned
    as it is. A probability too small for a float becomes 5e-324, not 0. A `CustomChain` has the
    states that it can reach from its own starts and from `x0`, in ascending order.

    Returns
    -------
    FiniteChain
        Its `P` is the transition matrix, and its `labels` name the rows.

    Examples
    --------
    >>> from engine import Hypercube
    >>> square = matrix(Hypercube(2))
    >>> square.labels
    ((0, 0), (0, 1), (1, 0), (1, 1))
    >>> square.P.toarray()[0].tolist()
    [0.5, 0.25, 0.25, 0.0]
    """
    return exact_model(chain, x0).as_finite()


@shown_as("classes")
def is_irreducible(chain: Chain) -> bool:
    """Return whether every state can reach every other.

    Examples
    --------
    >>> is_irreducible(FiniteChain([[0.5, 0.5], [0, 1]]))
    False
    """
    return exact_model(chain).is_irreducible()


@shown_as("period")
def period(chain: Chain) -> int:
    """Return gcd {t: P^t(x, x) > 0} on the closed class; for several, the least common multiple.

    Returns
    -------
    int
        1 for an aperiodic chain.

    Examples
    --------
    >>> period(FiniteChain([[0, 1], [1, 0]]))
    2
    """
    return exact_model(chain).period()


@shown_as("classes")
def closed_classes(chain: Chain) -> list[list[Any]]:
    """Return a list of states for each communicating class that is never left.

    Examples
    --------
    >>> closed_classes(FiniteChain([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]], ["lost", "on", "won"]))
    [['lost'], ['won']]
    """
    finite = matrix(chain)
    labels = finite.labels or range(finite.n_states)
    return [[labels[i] for i in members] for members in ergodicity.closed_classes(finite.P)]


@shown_as("reversibility")
def is_reversible(chain: Chain) -> bool:
    """Return whether pi(x) P(x, y) = pi(y) P(y, x) for all x and y, to nine digits.

    The chain must have one closed class. The test is relative, so it sees the smallest flows.
    A `CustomChain` is tested on the states that it reaches, or raises `TooLargeError`.

    Examples
    --------
    >>> is_reversible(FiniteChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]))
    False
    """
    return exact_model(chain).is_reversible()


@shown_as("spectral gap")
def spectral_gap(chain: Chain) -> float:
    """Return the absolute spectral gap, 1 - max |lambda| over the eigenvalues after the first.

    It is 0 for a chain that is periodic or has several closed classes. A communicating class of
    over 2,000 states must be reversible.

    Returns
    -------
    float
        From 0 to 1.

    Raises
    ------
    TooLargeError
        Unless about six digits are sure. Without reversibility, eigenvalues can be far more
        sensitive to rounding than distances are.

    Examples
    --------
    >>> round(spectral_gap(FiniteChain([[0.9, 0.1], [0.3, 0.7]])), 12)
    0.4
    """
    return exact_model(chain).spectral_gap()
