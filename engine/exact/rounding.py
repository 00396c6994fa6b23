"""Bounds on rounding errors, and the test that they cannot change a mixing time.

A product of non-negative matrices has a small relative error in each entry, called its noise here.
Adding up the noise of t steps would allow t times that error, which is too much for a slow chain.
`by_paths` and `by_entries` do better. Each takes the computed P, P^2, P^4, ... and the relative
error of P's own entries, and bounds the total variation error of a row of each power.
"""

import itertools
import math
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np

from engine.data.matrices import ROUNDOFF, Sparse
from engine.support.errors import TooLargeError

_PIECE = 4_000_000_000  # multiplications between two checks for Ctrl-C
_BAND_ROWS = 256
NEGLIGIBLE = 1e-50  # smaller entries of a power are dropped, which keeps a band narrow
_FLOOR = 1e-32  # covers those, in 5,000 columns and 2^44 steps
_CENTER_WORK = 8_000_000  # matrix entries that `by_entries` reads for all its groups of rows


class Problem(NamedTuple):
    """The inputs of a search for a mixing time, with bounds on their errors."""

    P: Sparse
    accuracy: float  # the largest relative error of an entry of P
    pi: np.ndarray
    pi_error: float  # in L1
    start: np.ndarray | None  # a law, or None for the worst state


class Distance(NamedTuple):
    """A computed distance, and a bound on its error."""

    value: float
    error: float
    rest: float = 0.0  # low-order digits, which a float near 1 cannot hold
    start: int = 0  # the index of the state that is this far, if every start is followed

    def excess(self, eps: float) -> float:
        return self.value - eps + self.rest

    def ties(self, eps: float) -> bool:
        """Whether the distance agrees with eps to 13 digits, and to within its error."""
        margin = min(self.error + 2 * math.ulp(eps), 1e-13 * eps, 1e-9 * (1 - eps))
        return abs(self.excess(eps)) <= margin

    def exceeds(self, eps: float) -> bool:
        return self.excess(eps) > 0 and not self.ties(eps)


class Crossing(NamedTuple):
    """A mixing time, and the index of the start that is the last to get within eps."""

    steps: int
    start: int


class RoundingError(TooLargeError):
    """Rounding could change the answer."""


def verified_time(t: int, before: Distance | None, after: Distance, eps: float) -> Crossing:
    """Return t if the distance surely exceeds eps a step before t, and no longer does at t."""
    scale = min(eps, 1 - eps)
    # A slowly falling distance comes within 13 digits of any eps, so a tie needs a large step.
    clear = before is None or before.excess(eps) > 1e-5 * scale
    tie = after.ties(eps) and clear and after.error < 1e-9 * scale
    reached = tie or after.excess(eps) + after.error <= 0
    if not reached or (before is not None and before.excess(eps) <= before.error):
        raise RoundingError(
            f"no exact answer: near t={t:,} the distance is within rounding error "
            f"({after.error:.1g}) of eps={eps!r}; pass another eps, or read exact.tv around that t"
        )
    return Crossing(t, (before or after).start)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left @ right, in pieces of a fraction of a second that skip the zeros of a band."""
    result = np.zeros((len(left), right.shape[1]))
    height = _PIECE // right.size + 1
    is_banded = len(left) > _BAND_ROWS and not (left[0, -1] or left[-1, 0])
    height = min(height, _BAND_ROWS) if is_banded else height
    for low in range(0, len(left), height):
        piece = slice(low, low + height)
        inner = _occupied(left[piece]) if is_banded else slice(None)
        outer = _occupied(right[inner]) if is_banded else slice(None)
        np.matmul(left[piece, inner], right[inner, outer], out=result[piece, outer])
    return result


def _occupied(rows: np.ndarray) -> slice:
    """The columns from the first that is not all zeros to the last."""
    used = np.asarray(rows.any(axis=0))
    return slice(int(used.argmax()), len(used) - int(used[::-1].argmax()))


def interruptibly(solve: Callable[[Any], Any], matrix: np.ndarray | Sparse) -> Any:
    """Make a long call to a solver on a thread of its own, so that Ctrl-C still works."""
    if matrix.shape[0] < 500:
        return solve(matrix)
    future: futures.Future[Any] = futures.Future()

    def run() -> None:
        try:
            future.set_result(solve(matrix))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # a pool would be waited for at exit
    while not futures.wait([future], timeout=0.2).done:
        pass  # on some systems, a wait with no timeout ignores Ctrl-C
    return future.result()


def noise(terms: int) -> float:
    """The relative error of a sum of products, when a factor's rows were scaled to sum to 1."""
    return ROUNDOFF * (terms + min(terms, 32) + 2)  # NumPy sums a row pairwise


def by_paths(powers: list[np.ndarray], accuracy: float) -> list[float]:
    """A cheap bound, which grows as the square root of the time.

    If each entry of a matrix has a relative error of at most s, the chi-square distance between the
    true and computed row is at most s^2, or 4 s^2 times the mass outside the row's largest entry.
    These add up over the steps of a path, and total variation is at most half the root of the sum.
    Each squaring makes such an error, which later powers repeat 1, 2, 4, ... times.
    """
    errors = []
    error = 0.0
    relative = accuracy + noise(0)
    for power in powers:
        off_peak = 1 - power.max(axis=1).min() + noise(32)
        error = math.sqrt(2) * error + 0.51 * relative * math.sqrt(min(4 * off_peak, 1))
        errors.append(error + _FLOOR)
        relative = noise(int(np.count_nonzero(power, axis=1).max()))
    return errors


def by_entries(powers: list[np.ndarray], accuracy: float) -> list[float]:
    """A bound on each entry's error, which stays small where each cluster of states mixes fast.

    If the computed power A is off by D, its square is off by A D + D (A - D), and by the noise.
    A row of D sums to 0, so any one vector may be taken off all the rows of the last factor.
    Taking off the row of the likeliest destination cancels the states of that cluster.
    """
    n = len(powers[0])
    bound = 2 * (accuracy + noise(0)) * powers[0] + _FLOOR
    errors = [bound.sum(axis=1).max() / 2]
    for power, square in itertools.pairwise(powers):
        likeliest = power.argmax(axis=1)
        # The largest entry's error is minus the sum of the others.
        largest = bound[np.arange(n), likeliest]
        bound[np.arange(n), likeliest] = 0
        bound[np.arange(n), likeliest] = np.minimum(largest, bound.sum(axis=1))

        following = np.empty((n, n))
        uncertainty = bound + noise(32) * power
        # Group the rows by their likeliest destination, for as many groups as can be afforded.
        counts = np.bincount(likeliest)
        centers = np.argsort(-counts)[: min(np.count_nonzero(counts), _CENTER_WORK // n**2 + 4)]
        groups = [(likeliest == center, power[center]) for center in centers]
        for rows, center in [*groups, (~np.isin(likeliest, centers), 0.0)]:
            if not rows.any():
                continue
            A, D = power[rows], bound[rows]
            if (A.max(axis=0) <= 1.01 * A.min(axis=0)).all():  # one bound serves all the rows
                A, D = A.max(axis=0, keepdims=True), D.max(axis=0, keepdims=True)
            last_factor = np.abs(power - center) + uncertainty
            following[rows] = product(A, bound) + product(D, last_factor)
        bound = np.minimum(following * (1 + 4 * noise(n)) + 2 * noise(n) * square + _FLOOR, 1)
        errors.append(bound.sum(axis=1).max() / 2)
    return errors
