"""Laws and distances by repeated squaring of a dense matrix.

Powers are kept non-negative with rows that sum to 1, so small transition probabilities keep their
relative accuracy. Laws are carried as deviations from pi, so rounding shrinks with the distance.
Every error here bounds a total variation distance, which is half an L1 norm.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from engine.data.matrices import TINY, Sparse
from engine.exact import rounding
from engine.exact.rounding import Crossing, Distance, Problem, RoundingError, product, verified_time
from engine.support.errors import too_large

MAX_SQUARINGS = 44  # beyond, a step changes the distance by less than rounding does
_CACHED = 1 << 16  # entries of a matrix
WORK = 700_000_000_000  # multiplications; the powers then fill at most 2.2 GB


@dataclass
class _Deviations:
    """The laws at time t minus pi, one a row."""

    t: int
    rows: np.ndarray
    error: float
    starts: np.ndarray | None = None  # the state that each row began at, if some were dropped

    @cached_property
    def distances(self) -> np.ndarray:
        # A few rows at a time stay in the cache.
        pieces = np.array_split(self.rows, self.rows.size // _CACHED + 1)
        return np.concatenate([np.abs(piece).sum(axis=1) for piece in pieces]) / 2

    @property
    def worst(self) -> Distance:
        row = int(self.distances.argmax())
        start = row if self.starts is None else int(self.starts[row])
        return Distance(float(self.distances[row]), self.error, start=start)

    def without_mixed(self, eps: float) -> "_Deviations":
        """Drop the starts that are surely within eps: a distance never grows."""
        far = self.distances + self.error >= eps
        starts = np.flatnonzero(far) if self.starts is None else self.starts[far]
        kept = _Deviations(self.t, self.rows[far], self.error, starts)
        kept.distances = self.distances[far]
        return kept


class _Power(NamedTuple):
    """A power of P, or that power minus pi. Both act alike on a vector that sums to 0."""

    matrix: np.ndarray
    size: float  # half the largest L1 norm of a row
    distance: float  # from pi, of the farthest row
    spread: float  # at least the distance between any two rows, as computed


class _Powers:
    """The powers P^(2^k) and their errors. Once the rows are near each other, pi is subtracted."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.pi = problem.pi
        self.noise = rounding.noise(len(self.pi))
        self.max_squarings = max_squarings(len(self.pi))
        self.powers: list[_Power] = []
        for matrix in _squares(problem.P, rounding.NEGLIGIBLE):
            self.powers.append(self._measured(matrix, _Deviations(0, matrix - self.pi, 0.0), 0.5))
            if self.powers[-1].spread <= 0.5 or len(self.powers) > self.max_squarings:
                break
        self.stochastic = [power.matrix for power in self.powers]
        self._set_errors(rounding.by_paths(self.stochastic, problem.accuracy))

    def tighten_errors(self) -> None:
        """Bound the errors again, entry by entry: slower, but tighter for bottlenecks."""
        errors = rounding.by_entries(self.stochastic, self.problem.accuracy)
        self._set_errors(list(map(min, errors, self.errors)))

    def _set_errors(self, errors: list[float]) -> None:
        del self.powers[len(errors) :]
        self.errors = errors
        # If a power contracts by c and moves the computed pi by d, its error is at most d/(1 - c).
        moved = np.abs(self.pi @ self.stochastic[-1] - self.pi).sum() / 2 + errors[-1] + self.noise
        self.pi_error = self.problem.pi_error
        if (contraction := self._contraction(len(errors) - 1)) < 1:
            self.pi_error = min(self.pi_error, moved / (1 - contraction))

    def _measured(self, matrix: np.ndarray, laws: _Deviations, size: float) -> _Power:
        distance = laws.worst.value
        unshared = -laws.rows.min(axis=0).sum()  # as in Doeblin's bound
        return _Power(matrix, size, distance, min(2 * distance, unshared) + 4 * self.noise * size)

    def _contraction(self, k: int) -> float:
        """A bound on the factor by which 2^k exact steps multiply a deviation's norm."""
        return min(self.powers[k].spread + 2 * self.errors[k], 1)

    def power(self, k: int) -> _Power:
        if k > self.max_squarings:
            raise too_large(f"the chain needs more than {1 << self.max_squarings:,} steps")
        while (last := len(self.powers) - 1) < k:
            laws = self.advance(self.every_start(last), last)
            self.powers.append(self._measured(laws.rows, laws, laws.worst.value))
            self.errors.append(laws.error)
        return self.powers[k]

    def start(self) -> _Deviations:
        law = self.problem.start
        rows = np.eye(len(self.pi)) if law is None else law[None]
        return _Deviations(0, rows - self.pi, self.pi_error + 2 * self.noise)

    def every_start(self, k: int) -> _Deviations:
        matrix = self.power(k).matrix
        if k >= len(self.stochastic):
            return _Deviations(1 << k, matrix, self.errors[k])
        error = self.errors[k] + self.pi_error + 2 * self.noise
        return _Deviations(1 << k, matrix - self.pi, error)

    def advance(self, laws: _Deviations, k: int) -> _Deviations:
        """The laws 2^k steps later: old errors contract, and new ones scale with the distance."""
        power = self.power(k)
        fresh = laws.worst.value * (2 * self.errors[k] + 6 * self.noise * power.size)
        error = laws.error * self._contraction(k) + fresh + TINY
        rows = _centered(product(laws.rows, power.matrix), self.pi)
        return _Deviations(laws.t + (1 << k), rows, error, laws.starts)


def max_squarings(n: int) -> int:
    """How often a matrix of n states can be squared, for a mixing time."""
    return min(WORK // n**3, MAX_SQUARINGS)


def multiplications(n: int, longest: int, rows: int) -> int:
    """The cost of the powers up to `longest`, and of moving so many rows by one of them."""
    return (longest.bit_length() * n + rows) * n * (n + 200)


def law(P: Sparse, start: np.ndarray, t: int) -> np.ndarray:
    """The law after t steps."""
    for k, power in enumerate(islice(_squares(P), t.bit_length())):
        if t >> k & 1:
            start = start @ power
    return start


def distances(P: Sparse, pi: np.ndarray, start: np.ndarray | None, times: list[int]) -> list[float]:
    """The distance at each of the ascending `times`, from `start` or the worst state."""
    gaps = np.diff(times, prepend=0).tolist()
    rows = (np.eye(len(pi)) if start is None else start[None]) - pi
    found = []
    powers = list(islice(_squares(P), max(gaps).bit_length()))
    for gap in gaps:
        for k, power in enumerate(powers):
            if gap >> k & 1:
                rows = _centered(product(rows, power), pi)
        found.append(np.abs(rows).sum(axis=1).max() / 2)
    return found


def mixing_time(problem: Problem, eps: float) -> Crossing:
    """The first time within eps."""
    powers = _Powers(problem)
    # Near a mixing time t, a step changes the distance by about 1 / (4 t). The cheap bound on the
    # error is worth trying only if it is below that.
    if powers.errors[-1] * 2 ** len(powers.errors) < 0.1:
        with contextlib.suppress(RoundingError):
            return _search(powers, eps)
    powers.tighten_errors()
    return _search(powers, eps)


def _search(powers: _Powers, eps: float) -> Crossing:
    laws = powers.start()
    k = 0
    if not laws.worst.exceeds(eps):
        return verified_time(0, None, laws.worst, eps)
    # Double the step until the distance is within eps, and then bisect the last step.
    if powers.problem.start is None:
        # The powers themselves are the laws from every start.
        while powers.power(k).distance > eps * (1 + 1e-9):
            k += 1
        if k:
            k -= 1
            laws = powers.every_start(k).without_mixed(eps)
    while (after := powers.advance(laws, k)).worst.exceeds(eps):
        laws = after.without_mixed(eps)
        k += 1
    for j in reversed(range(k)):
        if (middle := powers.advance(laws, j)).worst.exceeds(eps):
            laws = middle.without_mixed(eps)
        else:
            after = middle
    return verified_time(after.t, laws.worst, after.worst, eps)


def _squares(P: Sparse, least: float = TINY**0.5) -> Iterator[np.ndarray]:
    """P, its square, and so on, with no entries below `least`. Subnormal products are slow."""
    power = P.toarray()
    while True:
        power[power < least] = 0
        power /= power.sum(axis=1, keepdims=True)
        yield power
        power = product(power, power)


def _centered(rows: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """Make each row sum to 0 again, as a deviation does before rounding."""
    rows -= rows.sum(axis=1, keepdims=True) * pi
    return rows
