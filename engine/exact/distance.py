"""Exact t-step laws, distances to stationarity and mixing times."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine import checks, structure
from engine.chains.base import Chain, remembered
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.errors import TooLargeError
from engine.exact import cube, powers, stepping
from engine.exact.enumeration import require_chain, solved, start_law, states, transitions

_EVERY_START = 5_000  # states of an enumerated chain, for the worst start
_DENSE_ADVANTAGE = 32  # a dense product costs about as much as n^3 / 32 sparse multiplications

_weights = remembered(cube.Weights)


def law(chain: Chain, t: int, x0: Any) -> np.ndarray:
    """Return the law P^t(x0, .) after t steps, in the row order of `matrix(chain)`.

    For a `FiniteChain`, `x0` may be a vector of probabilities.

    Examples
    --------
    >>> law(FiniteChain([[0.5, 0.5], [0, 1]]), 2, x0=0)
    array([0.25, 0.75])
    """
    t, start, P = checks.whole("t", t), start_law(chain, "x0", x0), transitions(chain)
    if _squaring_wins(P, t, 1):
        return powers.law(P, start, t)
    stepping.require_affordable(P, t)
    return next(stepping.walk([P], start, [t]))


def tv(chain: Chain, t: ArrayLike, x0: Any = None) -> Any:
    """Return the distance to stationarity after t steps, TV(P^t(x0, .), pi).

    Parameters
    ----------
    chain : Chain
        With one closed class.
    t : int or array
    x0 : state, optional
        Or a vector of probabilities, for a `FiniteChain`. Without it, the result is the largest
        distance over all starts, d(t).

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
    >>> tv(Hypercube(64), [161, 162]).round(4).tolist()
    [0.2502, 0.2463]
    """

    def curve(times: list[int]) -> ArrayLike:
        if isinstance(chain, Hypercube):
            uniform = _starts_uniform(chain, x0)
            return np.zeros(len(times)) if uniform else _weights(chain).distances(times)
        P, start = _problem(chain, x0)
        n_starts = P.shape[0] if start is None else 1
        if _squaring_wins(P, times[-1], n_starts, len(times)):
            return powers.distances(P, solved(chain)[0], start, times)
        stepping.require_affordable(P, times[-1], n_starts)
        return stepping.distances(P, solved(chain)[0], start, times)

    return at_times(t, curve)


def mixing_time(chain: Chain, eps: float = 0.25, x0: Any = None) -> int:
    """Return the mixing time, min {t: tv(chain, t, x0) <= eps}.

    The chain must have one closed class, of period 1. A distance that equals eps to 13 digits
    counts as equal.

    Raises
    ------
    TooLargeError
        If the computation would cost too much, or rounding could change the answer.

    Examples
    --------
    >>> mixing_time(Hypercube(64)), mixing_time(Hypercube(64), eps=1e-12)
    (162, 1828)
    """
    eps = checks.fraction("eps", eps)
    if isinstance(chain, Hypercube):
        return 0 if _starts_uniform(chain, x0) else _weights(chain).mixing_time(eps)
    P, start = _problem(chain, x0)
    n = P.shape[0]
    if P.nnz < n * n:
        structure.require_convergent(P, getattr(chain, "labels", None))
    if n > powers.MAX_STATES:
        stepping.require_affordable(P, 1, n if start is None else 1)
        # A search from one start cannot be priced beforehand, so it is given up sooner.
        share = 1 if start is None else 3 if isinstance(chain, FiniteChain) else 10
        return stepping.mixing_time(P, *solved(chain), start, eps, stepping.WORK / share)
    pi, error = solved(chain)
    if start is not None or error:
        with contextlib.nullcontext() if error else contextlib.suppress(TooLargeError):
            return stepping.mixing_time(P, pi, error, start, eps, n**3 / _DENSE_ADVANTAGE)
    return powers.mixing_time(P, pi, start, eps)


def at_times(t: ArrayLike, curve: Callable[[list[int]], ArrayLike]) -> Any:
    """Evaluate probabilities that `curve` gives for ascending distinct times, in the shape of t."""
    steps = checks.steps(t)
    times, places = np.unique(steps.ravel(), return_inverse=True)
    values = np.clip(curve(times.tolist()) if steps.size else [], 0.0, 1.0)
    return checks.plain(values[places].reshape(steps.shape))


def _starts_uniform(chain: Hypercube, x0: Any) -> bool:
    return x0 is not None and chain._start("x0", x0).kind == "random"


def _problem(chain: Chain, x0: Any) -> tuple[Any, np.ndarray | None]:
    """The matrix and the start's law, which is None for the worst start."""
    if x0 is None and not isinstance(require_chain(chain), FiniteChain):
        states(chain, _EVERY_START)
    start = None if x0 is None else start_law(chain, "x0", x0)
    return transitions(chain), start


def _squaring_wins(P: Any, t: int, n_starts: int, n_times: int = 1) -> bool:
    n = P.shape[0]
    products = t.bit_length() + n_times * n_starts / n
    dense = products * n**3 / _DENSE_ADVANTAGE
    return n <= powers.MAX_STATES and t * stepping.cost(P, n_starts) > min(dense, stepping.WORK)
