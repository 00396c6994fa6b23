"""Exact binomial limits, a band that holds at all times at once, and a margin for estimates."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

# Limits move outwards by this share, to cover rounding in the incomplete beta function.
_SLACK = 1e-11
_BISECTIONS = 48


def upper_limit(k: ArrayLike, n: int, alpha: ArrayLike) -> NDArray[np.float64]:
    """Return the one-sided Clopper-Pearson upper limit for `k` successes in `n` trials.

    It is the p with P(Binomial(n, p) <= k) = `alpha`, rounded up, never below k/n, and 1 for k = n.

    Parameters
    ----------
    k : int or array of int
        Successes, from 0 to `n`.
    n : int
        Trials, fixed beforehand.
    alpha : float or array of float
        The probability, at most, that the limit is below the true probability.

    Examples
    --------
    >>> print(f"{upper_limit(0, 100, 0.05):.4f}")
    0.0295
    """
    k, alpha = _arguments(k, n, alpha)
    # SciPy's inverse can be far off on the unsafe side for large n, so it is only a guess. It is
    # kept where the root is seen to lie right beside it.
    guess = special.betainccinv(k + 1, np.maximum(n - k, 1), alpha)
    limit = np.asarray(guess * (1 + _SLACK))
    is_root = _is_safe(k, n, alpha, limit) & ~_is_safe(k, n, alpha, guess * (1 - _SLACK))
    if (doubtful := ~is_root | (limit < k / n)).any():
        limit[doubtful] = _bisected(k[doubtful], n, alpha[doubtful])
    return np.minimum(limit * (1 + _SLACK), 1.0)


def _is_safe(k: NDArray, n: int, alpha: NDArray, p: NDArray) -> NDArray[np.bool]:
    return special.betaincc(k + 1, np.maximum(n - k, 1), p) <= alpha


def _bisected(k: NDArray, n: int, alpha: NDArray) -> NDArray[np.float64]:
    share = k / n
    cost = -np.log(alpha) / n
    # Chernoff's bound brackets the root, so a few rounds give full relative precision.
    outer = np.minimum(share + np.sqrt(2 * share * cost) + 2 * cost, 1.0)
    inner = share
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        safe = _is_safe(k, n, alpha, middle)
        inner, outer = np.where(safe, inner, middle), np.where(safe, middle, outer)
    return outer


def band(k: ArrayLike, n: int, alpha: float) -> NDArray[np.float64]:
    """Return an upper band on P(T > t), where `k` of `n` independent copies of T exceed t.

    The band is ``upper_limit(k, n, alpha / ((k + 1) H))``, with H the n-th harmonic number. Those
    levels sum to `alpha` over k < n, so by a union bound over the order statistics it holds for
    every t at once with probability at least 1 - `alpha`. Ties only make it safer.

    Examples
    --------
    >>> print(f"{band(0, 10**8, 0.05):.1e}")
    5.9e-08
    """
    successes, level = _arguments(k, n, alpha)
    harmonic = special.digamma(n + 1.0) + np.euler_gamma
    return upper_limit(successes, n, level / ((successes + 1) * harmonic))


def margin(variance: NDArray, n_runs: int, alpha: float, unit: NDArray | float = 1.0) -> NDArray:
    """Return z standard errors, widened as in Wilson's interval for terms of 0 or `unit`.

    The widening leaves z^2 units / n_runs where no run is left.
    """
    spread = special.ndtri(alpha / 2) ** 2 / n_runs
    return spread * unit / 2 + np.sqrt(spread * variance + (spread * unit) ** 2 / 4)


def _arguments(k: ArrayLike, n: int, alpha: ArrayLike) -> tuple[NDArray, NDArray]:
    successes, level = np.broadcast_arrays(np.asarray(k, float), np.asarray(alpha, float))
    if n < 1 or not np.all((successes >= 0) & (successes <= n) & (successes % 1 == 0)):
        raise ValueError(f"k={k!r} of n={n!r} is not valid: pass whole 0 <= k <= n, with n >= 1")
    if not np.all((level > 0) & (level < 1)):
        raise ValueError(f"alpha={alpha!r} is not valid: pass a number strictly between 0 and 1")
    return successes, level
