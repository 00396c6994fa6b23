"""Exact t-step laws, distances to stationarity and mixing times."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain, remembered
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.data import ergodicity
from engine.exact import cube, powers, stepping
from engine.exact.enumeration import (
    problem,
    require_chain,
    solved,
    start_law,
    states,
    transitions,
)
from engine.exact.limits import too_large
from engine.support import arguments
from engine.support.curves import as_steps, plain
from engine.support.errors import TooLargeError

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
    t, start, P = arguments.whole("t", t), start_law(chain, "x0", x0), transitions(chain)
    if _squaring_wins(P, [t], 1):
        return powers.law(P, start, t)
    stepping.require_affordable(P, t)
    return stepping.walk([P], start, [t], np.copy)[0]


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
        P, start = _matrix_and_start(chain, x0)
        n_starts = P.shape[0] if start is None else 1
        if _squaring_wins(P, times, n_starts):
            return powers.distances(P, solved(chain)[0], start, times)
        stepping.require_affordable(P, times[-1], n_starts)
        return stepping.distances(P, solved(chain)[0], start, times)

    return at_times(t, curve)


def mixing_time(chain: Chain, eps: float = 0.25, x0: Any = None) -> int:
    """Return the mixing time, min {t: tv(chain, t, x0) <= eps}.

    The chain must have one closed class, of period 1. The answer is checked against a bound on
    the rounding error. A distance that steps to within 13 digits of eps, and that rounding cannot
    tell from it, counts as equal.

    Raises
    ------
    TooLargeError
        If the computation would cost too much, or rounding could change the answer.

    Examples
    --------
    >>> mixing_time(Hypercube(64)), mixing_time(Hypercube(64), eps=1e-12)
    (162, 1828)
    """
    eps = arguments.fraction("eps", eps)
    if isinstance(chain, Hypercube):
        return 0 if _starts_uniform(chain, x0) else _weights(chain).mixing_time(eps)
    P, start = _matrix_and_start(chain, x0)
    n = P.shape[0]
    if P.nnz < n * n:
        ergodicity.require_convergent(P, getattr(chain, "labels", None))
    squarings = powers.most_squarings(n)
    work: float = stepping.EVERY_START_WORK if start is None else stepping.WORK / 3
    if not isinstance(chain, FiniteChain):  # its simulations bound it well, so give up sooner
        work /= 4
        squarings *= squarings == powers.MAX_SQUARINGS
    if not squarings:
        stepping.require_affordable(P, 1, n if start is None else 1)
        return stepping.mixing_time(problem(chain, start), eps, work)

    # Steps are tried for as long as a few dense products would take.
    case = problem(chain, start)
    products = 8 if start is None else 1
    with contextlib.suppress(TooLargeError):
        return stepping.mixing_time(case, eps, min(work, products * n**3 / _DENSE_ADVANTAGE))
    reach = 1 << squarings
    if reach * stepping.cost(P) < stepping.WORK / 8:
        rarest = np.arange(n) == case.pi.argmin()
        if stepping.distances(P, case.pi, rarest if start is None else start, [reach])[0] > eps:
            if start is None:
                raise too_large(f"the {n:,} states need more than {reach:,} steps")
            return stepping.mixing_time(case, eps, work)
    return powers.mixing_time(case, eps)


def at_times(t: ArrayLike, curve: Callable[[list[int]], ArrayLike]) -> Any:
    """Evaluate probabilities that `curve` gives for ascending distinct times, in the shape of t."""
    steps = as_steps(t)
    times, places = np.unique(steps.ravel(), return_inverse=True)
    values = np.clip(curve(times.tolist()) if steps.size else [], 0.0, 1.0)
    return plain(values[places].reshape(steps.shape))


def _starts_uniform(chain: Hypercube, x0: Any) -> bool:
    return x0 is not None and chain.read_start("x0", x0).kind == "random"


def _matrix_and_start(chain: Chain, x0: Any) -> tuple[Any, np.ndarray | None]:
    """The matrix and the start's law, which is None for the worst start."""
    if x0 is None and not isinstance(require_chain(chain), FiniteChain):
        states(chain, _EVERY_START)
    start = None if x0 is None else start_law(chain, "x0", x0)
    return transitions(chain), start


def _squaring_wins(P: Any, times: list[int], n_starts: int) -> bool:
    gaps = np.diff(times, prepend=0).tolist()
    rows = sum(gap.bit_count() for gap in gaps) * max(n_starts, 10)
    dense = powers.multiplications(P.shape[0], max(gaps), rows)
    sparse = times[-1] * stepping.cost(P, n_starts)
    return dense <= powers.WORK and sparse > min(dense / _DENSE_ADVANTAGE, stepping.WORK)
