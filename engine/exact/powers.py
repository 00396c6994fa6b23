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

from engine.data.matrices import Sparse
from engine.exact import rounding
from engine.exact.limits import DoubtError, Problem, Reading, crossing, too_large
from engine.exact.rounding import product

MAX_SQUARINGS = 44  # beyond, a step changes the distance by less than rounding does
WORK = 700_000_000_000  # multiplications; the powers then fill at most 2.2 GB
_NEGLIGIBLE = 1e-150  # products of smaller entries are subnormal, and slow


@dataclass
class _Laws:
    """The laws at time t less pi, one a row."""

    t: int
    rows: np.ndarray
    error: float

    @cached_property
    def distances(self) -> np.ndarray:
        return np.abs(self.rows).sum(axis=1) / 2

    @property
    def reading(self) -> Reading:
        return Reading(float(self.distances.max()), self.error)

    def without_mixed(self, eps: float) -> "_Laws":
        """Drop the starts that are surely within eps: a distance never grows."""
        far = self.distances + self.error >= eps
        kept = _Laws(self.t, self.rows[far], self.error)
        kept.distances = self.distances[far]
        return kept


class _Power(NamedTuple):
    """A power of P; or that power less pi, which moves a deviation in the same way."""

    matrix: np.ndarray
    size: float  # half the largest L1 norm of a row
    distance: float  # from pi, of the farthest row
    spread: float  # at least the distance between any two rows, as computed


class _Ladder:
    """The powers P^(2^k) and their errors. Once the rows are near each other, pi is taken off."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.pi = problem.pi
        self.noise = rounding.noise(len(self.pi))
        self.most = max_squarings(len(self.pi))
        self.powers: list[_Power] = []
        for matrix in _squares(problem.P):
            self.powers.append(self._measured(matrix, _Laws(0, matrix - self.pi, 0.0), 0.5))
            if self.powers[-1].spread <= 0.5 or len(self.powers) > self.most:
                break
        self.stochastic = [power.matrix for power in self.powers]
        self._set_errors(rounding.by_paths(self.stochastic, problem.accuracy))

    def sharpen(self) -> None:
        """Bound the errors again, in the slow way that suits a chain with bottlenecks."""
        errors = rounding.by_entries(self.stochastic, self.problem.accuracy)
        self._set_errors(list(map(min, errors, self.errors)))

    def _set_errors(self, errors: list[float]) -> None:
        del self.powers[len(errors) :]
        self.errors = errors
        # A power that contracts, and hardly moves the computed pi, shows how near pi that is.
        moved = np.abs(self.pi @ self.stochastic[-1] - self.pi).sum() / 2 + errors[-1] + self.noise
        self.pi_error = self.problem.pi_error
        if (contraction := self._contraction(len(errors) - 1)) < 1:
            self.pi_error = min(self.pi_error, moved / (1 - contraction))

    def _measured(self, matrix: np.ndarray, laws: _Laws, size: float) -> _Power:
        distance = laws.reading.distance
        unshared = -laws.rows.min(axis=0).sum()  # as in Doeblin's bound
        return _Power(matrix, size, distance, min(2 * distance, unshared) + 4 * self.noise * size)

    def _contraction(self, k: int) -> float:
        """The most that 2^k true steps leave of a deviation."""
        return min(self.powers[k].spread + 2 * self.errors[k], 1)

    def power(self, k: int) -> _Power:
        if k > self.most:
            raise too_large(f"the chain needs more than {1 << self.most:,} steps")
        while (last := len(self.powers) - 1) < k:
            laws = self.jump(self.every_start(last), last)
            self.powers.append(self._measured(laws.rows, laws, laws.reading.distance))
            self.errors.append(laws.error)
        return self.powers[k]

    def start(self) -> _Laws:
        law = self.problem.start
        rows = np.eye(len(self.pi)) if law is None else law[None]
        return _Laws(0, rows - self.pi, self.pi_error + 2 * self.noise)

    def every_start(self, k: int) -> _Laws:
        matrix = self.power(k).matrix
        if k >= len(self.stochastic):
            return _Laws(1 << k, matrix, self.errors[k])
        return _Laws(1 << k, matrix - self.pi, self.errors[k] + self.pi_error + 2 * self.noise)

    def jump(self, laws: _Laws, k: int) -> _Laws:
        """The laws 2^k steps later: old errors contract, and new ones scale with the distance."""
        power = self.power(k)
        fresh = laws.reading.distance * (2 * self.errors[k] + 6 * self.noise * power.size)
        error = laws.error * self._contraction(k) + fresh + 1e-300
        rows = _centered(product(laws.rows, power.matrix), self.pi)
        return _Laws(laws.t + (1 << k), rows, error)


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


def mixing_time(problem: Problem, eps: float) -> int:
    """The first time within eps."""
    ladder = _Ladder(problem)
    # A step of the t that mixing takes changes the distance by about 1 / (4 t).
    if ladder.errors[-1] * 2 ** len(ladder.errors) < 0.1:
        with contextlib.suppress(DoubtError):
            return _search(ladder, eps)
    ladder.sharpen()
    return _search(ladder, eps)


def _search(ladder: _Ladder, eps: float) -> int:
    laws = ladder.start()
    k = 0
    if not laws.reading.exceeds(eps):
        return crossing(0, None, laws.reading, eps)
    # Double the jump until one lands within eps, and then bisect that jump.
    if ladder.problem.start is None:
        # The powers themselves are the laws from every start.
        while ladder.power(k).distance > eps * (1 + 1e-9):
            k += 1
        if k:
            k -= 1
            laws = ladder.every_start(k).without_mixed(eps)
    while (after := ladder.jump(laws, k)).reading.exceeds(eps):
        laws = after.without_mixed(eps)
        k += 1
    for j in reversed(range(k)):
        if (middle := ladder.jump(laws, j)).reading.exceeds(eps):
            laws = middle.without_mixed(eps)
        else:
            after = middle
    return crossing(after.t, laws.reading, after.reading, eps)


def _squares(P: Sparse) -> Iterator[np.ndarray]:
    """P, its square, the square of that, and so on."""
    power = P.toarray()
    while True:
        power[power < _NEGLIGIBLE] = 0
        power /= power.sum(axis=1, keepdims=True)
        yield power
        power = product(power, power)


def _centered(rows: np.ndarray, pi: np.ndarray) -> np.ndarray:
    """Restore the sum of 0 that a deviation has."""
    rows -= rows.sum(axis=1, keepdims=True) * pi
    return rows
