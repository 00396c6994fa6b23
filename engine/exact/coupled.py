"""The public calls on two coupled copies: the chance that they are apart."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain
from engine.chains.finite import FiniteChain
from engine.exact import pairs
from engine.exact.choice import exact_model
from engine.exact.times import at_times
from engine.support.progress import shown_as


@shown_as("exact meeting times")
def meeting_tail(
    chain: Chain, t: ArrayLike, x0: Any, y0: Any = None, *, coupling: str | None = None
) -> Any:
    """Return P(T > t) for the meeting time T that `engine.meeting_times` simulates.

    Parameters
    ----------
    chain : Chain
        A hypercube, or a chain of a few hundred states: all pairs of states are listed.
    t : int or array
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
    return at_times(t, pair.chances_apart)


@shown_as("exact disagreement")
def disagreement(
    chain: FiniteChain,
    other: FiniteChain,
    t: ArrayLike,
    x0: Any,
    y0: Any = None,
    *,
    coupling: str | None = None,
) -> Any:
    """Return P(X_t != Y_t), where X follows `chain` and Y follows `other` on the same states.

    It bounds the distance between the laws of X_t and Y_t. Different chains part again after they
    meet, so a meeting time would bound nothing.

    Parameters
    ----------
    chain, other : FiniteChain
    t : int or array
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
    apart = pairs.unequal(len(model.states(pairs.MAX_STATES)))
    first = model.start_law("x0", x0)
    start = np.diag(first) if y0 is None else np.outer(first, model.start_law("y0", y0))
    step = pairs.coupled_rows(chain.choose_coupling(coupling), chain.P, other.P)
    return at_times(t, pairs.PairChain([step], start.ravel(), apart).chances_apart)
