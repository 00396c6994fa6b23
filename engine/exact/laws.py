"""The public calls on one copy: its law, its limit, and the distance between the two."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain
from engine.exact.choice import exact_model
from engine.exact.times import at_times
from engine.support import arguments
from engine.support.progress import shown_as


@shown_as("exact law")
def stationary(chain: Chain, x0: Any = None) -> np.ndarray:
    """Return the law pi with pi P = pi, in the row order of `matrix(chain, x0)`.

    The chain must have one closed class. A chain on a graph has its Gibbs weights; for a matrix,
    `engine.data.stationary_law.stationary_law` has the methods.

    Returns
    -------
    numpy.ndarray
        The probability of each state.

    References
    ----------
    Grassmann, Taksar and Heyman (1985), Regenerative analysis and steady state distributions for
    Markov chains.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> stationary(FiniteChain([[0.9, 0.1], [0.3, 0.7]]))
    array([0.75, 0.25])
    """
    return exact_model(chain, x0).law_and_error()[0].copy()


@shown_as("exact law")
def law(chain: Chain, t: int, x0: Any) -> np.ndarray:
    """Return the law P^t(x0, .) after t steps, in the row order of `matrix(chain, x0)`.

    For a `FiniteChain`, `x0` may be a vector of probabilities.

    Returns
    -------
    numpy.ndarray
        The probability of each state.

    Examples
    --------
    >>> from engine import FiniteChain
    >>> law(FiniteChain([[0.5, 0.5], [0, 1]]), 2, x0=0)
    array([0.25, 0.75])
    """
    return exact_model(chain, x0).law(arguments.whole("t", t), x0)


@shown_as("exact distance")
def tv(chain: Chain, t: ArrayLike, x0: Any = None) -> Any:
    """Return the distance to stationarity after t steps, TV(P^t(x0, .), pi).

    Parameters
    ----------
    chain : Chain
        With one closed class.
    t : int or array
    x0 : state, optional
        Or a vector of probabilities, for a `FiniteChain`. Without it, the result is the largest
        distance over all starts, d(t): for a `CustomChain`, over the states of `matrix(chain)`.

    Returns
    -------
    float or array
        Accurate to about 1e-12, or 1e-10 for large sparse chains and hypercubes.

    Raises
    ------
    TooLargeError
        If the computation would cost too much.

    Examples
    --------
    >>> from engine import Hypercube
    >>> tv(Hypercube(64), [161, 162]).round(4).tolist()
    [0.2502, 0.2463]
    """
    model = exact_model(chain, x0)
    return at_times(t, lambda times: model.distances(times, x0))


@shown_as("exact mixing time")
def mixing_time(chain: Chain, eps: float = 0.25, x0: Any = None) -> int:
    """Return the mixing time, min {t: tv(chain, t, x0) <= eps}.

    The chain must have one closed class, of period 1. The answer is checked against a bound on
    the rounding error. A distance that steps to within 13 digits of eps, and that rounding cannot
    tell from it, counts as equal.

    Returns
    -------
    int
        In the chain's unit.

    Raises
    ------
    TooLargeError
        If the computation would cost too much, or rounding could change the answer.

    Examples
    --------
    >>> from engine import Hypercube
    >>> mixing_time(Hypercube(64)), mixing_time(Hypercube(64), eps=1e-12)
    (162, 1828)
    """
    eps = arguments.fraction("eps", eps)
    return exact_model(chain, x0).mixing_time(eps, x0)
