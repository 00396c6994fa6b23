"""The public calls on laws over time: of one copy, and of two coupled copies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain
from engine.chains.finite import FiniteChain
from engine.exact import pairs
from engine.exact.choice import exact_model
from engine.support import arguments
from engine.support.arguments import Coupling
from engine.support.curves import as_steps, plain
from engine.support.progress import shown_as


@shown_as("exact law")
def stationary(chain: Chain, x0: Any = None) -> np.ndarray:
    """Return the law pi with pi P = pi, in the row order of `matrix(chain, x0)`.

    The chain must have one closed class. A chain on a graph has its Gibbs weights. A matrix is
    solved by GTH elimination, or else by iteration with an L1 error proven to be at most 1e-10.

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
    return _at_times(t, lambda times: model.distances(times, x0))


@shown_as("exact mixing time")
def mixing_time(chain: Chain, eps: float = 0.25, x0: Any = None) -> int:
    """Return the mixing time, min {t: tv(chain, t, x0) <= eps}.

    The chain must have one closed class, of period 1. The answer is checked against a bound on
    the rounding error. A distance that steps to within 13 digits of eps, and that rounding cannot
    tell from it, counts as equal.

    Parameters
    ----------
    x0 : state, optional
        The start. By default, the worst one.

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
    return exact_model(chain, x0).mixing_time(eps, x0).steps


@shown_as("exact meeting times")
def meeting_tail(
    chain: Chain, t: ArrayLike, x0: Any, y0: Any = None, *, coupling: Coupling | None = None
) -> Any:
    """Return P(T > t) for the meeting time T that `engine.meeting_times` simulates.

    Parameters
    ----------
    chain : Chain
        A hypercube, or a chain of a few hundred states: all pairs of states are listed.
    x0, y0 : states
        Starts that are laws are drawn independently. Without `y0`, the partner is stationary.
    coupling : str, optional
        One of `chain.couplings`.

    Returns
    -------
    float or array
        One probability for each entry of `t`.

    Examples
    --------
    >>> from engine import Hypercube
    >>> meeting_tail(Hypercube(2), [1, 2, 3], x0=[0, 0], y0=[1, 1]).tolist()
    [1.0, 0.5, 0.25]
    """
    pair = exact_model(chain, x0, y0).until_meeting(chain.choose_coupling(coupling), x0, y0)
    return _at_times(t, pair.disagreement)


@shown_as("exact disagreement")
def disagreement(
    chain: FiniteChain,
    other: FiniteChain,
    t: ArrayLike,
    x0: Any,
    y0: Any = None,
    *,
    coupling: Coupling | None = None,
) -> Any:
    """Return P(X_t != Y_t), where X follows `chain` and Y follows `other` on the same states.

    It bounds the distance between the laws of X_t and Y_t. Different chains part again after they
    meet, so a meeting time would bound nothing.

    Parameters
    ----------
    chain, other : FiniteChain
        The chains that X and Y follow.
    x0, y0 : states or vectors of probabilities
        Without `y0`, both copies start in the same state.
    coupling : {"maximal", "independent", "monotone"}
        How the two rows are coupled at each step.

    Returns
    -------
    float or array
        One probability for each entry of `t`.

    Examples
    --------
    >>> fair, bent = FiniteChain([[0.5, 0.5]] * 2), FiniteChain([[0.25, 0.75]] * 2)
    >>> disagreement(fair, bent, [0, 1, 9], x0=0).tolist()
    [0.0, 0.25, 0.25]
    """
    if not (isinstance(chain, FiniteChain) and isinstance(other, FiniteChain)):
        raise ValueError("chain and other must be FiniteChains: convert them with exact.matrix")
    if (chain.n_states, chain.labels) != (other.n_states, other.labels):
        raise ValueError(
            f"{chain!r} and {other!r} have different states: give both the same labels in order"
        )
    model = exact_model(chain)
    apart = model.unequal_pairs()
    step = pairs.coupled_rows(chain.choose_coupling(coupling), chain.P, other.P)
    first = model.start_law("x0", x0)
    start = np.diag(first) if y0 is None else np.outer(first, model.start_law("y0", y0))
    return _at_times(t, pairs.PairChain([step], start.ravel(), apart).disagreement)


def _at_times(t: ArrayLike, curve: Callable[[list[int]], ArrayLike]) -> Any:
    """Call `curve` on the distinct times in ascending order, and return it in the shape of t."""
    steps = as_steps(t)
    times, indices = np.unique(steps.ravel(), return_inverse=True)
    values = np.clip(curve(times.tolist()) if steps.size else [], 0.0, 1.0)
    return plain(values[indices].reshape(steps.shape))
