"""Laws and distances by repeated squaring of a dense matrix.

Powers are kept non-negative with rows that sum to 1, so small transition probabilities keep their
relative accuracy. Laws are carried as deviations from pi, so rounding shrinks with the distance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.errors import TooLargeError
from engine.exact.limits import ROUNDOFF, Reading, crossing, too_large

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_STATES = 2_500
_WORK = 600_000_000_000  # multiplications
_MAX_SQUARINGS = 44  # beyond, a step changes the distance by less than rounding does
_NEGLIGIBLE = 1e-150  # products of smaller entries are subnormal, and slow
_RANK = 12
_FACTOR_AT = (15, 19, 23)  # squarings; later ones double the error of a factorisation


@dataclass
class _Power:
    """The matrix `left @ right`, or `right` alone, with the L1 error that factoring has added."""

    right: np.ndarray
    left: np.ndarray | None = None
    drift: float = 0.0

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return (rows if self.left is None else rows @ self.left) @ self.right

    def row(self, i: int) -> np.ndarray:
        return self.right[i] if self.left is None else self.left[i] @ self.right

    def squared(self) -> _Power:
        product = self.apply(self.right)
        if self.left is not None:
            return _Power(product, self.left, 2 * self.drift + 4 * ROUNDOFF)
        product[product < _NEGLIGIBLE] = 0
        product /= product.sum(axis=1, keepdims=True)
        return _Power(product)

    def factored(self) -> _Power:
        """A thin product where there is one: a slow chain soon forgets all but its cluster."""
        M = self.right
        if self.left is not None or len(M) < 20 * _RANK:
            return self
        basis = np.linalg.qr((np.random.default_rng(0).normal(size=(_RANK, len(M))) @ M).T)[0]
        left = M @ basis
        residual = np.abs(M - left @ basis.T).sum(axis=1).max()
        return _Power(basis.T, left, residual + 4 * ROUNDOFF) if residual < 1e-13 else self


@dataclass
class _Laws:
    """The laws at time t less pi: the rows of `mix @ rows`, or of `rows` alone."""

    t: int
    rows: np.ndarray
    error: float
    mix: np.ndarray | None = None

    @cached_property
    def distances(self) -> np.ndarray:
        full = self.rows.copy() if self.mix is None else self.mix @ self.rows
        return np.abs(full, out=full).sum(axis=1) / 2

    @property
    def reading(self) -> Reading:
        return Reading(self.distances.max(), self.error)

    def without_mixed(self, eps: float) -> _Laws:
        """Drop the starts that are surely within eps: a distance never grows."""
        far = self.distances + self.error >= eps
        if self.mix is None:
            kept = _Laws(self.t, self.rows[far], self.error)
        else:
            kept = _Laws(self.t, self.rows, self.error, self.mix[far])
        kept.distances = self.distances[far]
        return kept


class _Ladder:
    """The powers P^(2^k), made as they are needed."""

    def __init__(self, P: csr_array, pi: np.ndarray, factor: bool = False) -> None:
        self.pi, self.factor, self.powers = pi, factor, [_Power(P.toarray())]
        self.noise = ROUNDOFF * (16 + len(pi) / 4)  # of one product, relative to its L1 norm

    def power(self, k: int) -> _Power:
        while (reached := len(self.powers)) <= k:
            power = self.powers[-1].squared()
            self.powers.append(power.factored() if self.factor and reached in _FACTOR_AT else power)
        return self.powers[k]

    def centered(self, rows: np.ndarray) -> np.ndarray:
        return rows - rows.sum(axis=1, keepdims=True) * self.pi

    def start(self, law: np.ndarray | None) -> _Laws:
        rows = np.eye(len(self.pi)) if law is None else law[None]
        return _Laws(0, self.centered(rows), self.noise)

    def every_start(self, k: int) -> _Laws:
        power = self.power(k)
        return _Laws(1 << k, self.centered(power.right), self.noise + power.drift, power.left)

    def distance(self, k: int, state: int) -> float:
        return np.abs(self.power(k).row(state) - self.pi).sum() / 2

    def jump(self, laws: _Laws, k: int) -> _Laws:
        """The laws 2^k steps later. Earlier errors shrink by at most twice the power's distance."""
        power, error = self.power(k), laws.error
        if laws.reading.distance < 1e-3 and self.distance(k, 0) < 0.5:
            error *= min(1, 2 * sum(self.every_start(k).reading))
        error += (self.noise + power.drift) * laws.reading.distance
        return _Laws(laws.t + (1 << k), self.centered(power.apply(laws.rows)), error, laws.mix)


def law(P: csr_array, start: np.ndarray, t: int) -> np.ndarray:
    """The law after t steps."""
    _require_affordable(len(start), t, 0)
    power = _Power(P.toarray())
    while t:
        start = power.apply(start) if t & 1 else start
        power = power.squared() if (t := t >> 1) else power
    return start


def distances(
    P: csr_array, pi: np.ndarray, start: np.ndarray | None, times: list[int]
) -> list[float]:
    """The distance at each of the ascending `times`, from `start` or the worst state."""
    gaps = np.diff(times, prepend=0).tolist()
    jumps = sum(gap.bit_count() for gap in gaps)
    _require_affordable(len(pi), max(gaps), jumps * (len(pi) if start is None else 10))
    ladder = _Ladder(P, pi)
    laws, found = ladder.start(start), []
    for gap in gaps:
        for k in range(gap.bit_length()):
            if gap >> k & 1:
                rows = ladder.centered(ladder.power(k).apply(laws.rows))
                laws = _Laws(laws.t + (1 << k), rows, 0.0)
        found.append(laws.reading.distance)
    return found


def mixing_time(P: csr_array, pi: np.ndarray, start: np.ndarray | None, eps: float) -> int:
    """The first time within eps, from `start` or the worst state."""
    ladder = _Ladder(P, pi, factor=True)
    try:
        return _search(ladder, start, eps)
    except TooLargeError:
        if ladder.powers[-1].left is None:
            raise
    ladder.powers, ladder.factor = [power for power in ladder.powers if power.left is None], False
    return _search(ladder, start, eps)


def _search(ladder: _Ladder, start: np.ndarray | None, eps: float) -> int:
    laws, k = ladder.start(start), 0
    if not laws.reading.exceeds(eps):
        return crossing(0, None, laws.reading, eps)
    if start is None and (k := _last_far_power(ladder, max(eps * (1 + 1e-9), 1e-3))) >= 0:
        laws = ladder.every_start(k).without_mixed(eps)
    k = max(k, 0)
    while (after := ladder.jump(laws, k)).reading.exceeds(eps):
        laws, k = after.without_mixed(eps), k + 1
        if k > _MAX_SQUARINGS:
            raise too_large(f"the chain needs more than {laws.t:.0e} steps to reach eps={eps!r}")
    for j in reversed(range(k)):
        if (middle := ladder.jump(laws, j)).reading.exceeds(eps):
            laws = middle.without_mixed(eps)
        else:
            after = middle
    return crossing(after.t, laws.reading, after.reading, eps)


def _last_far_power(ladder: _Ladder, far: float) -> int:
    """The last k with d(2^k) > far, or -1. One far row is proof enough, and is tried first."""
    witness = 0
    for k in range(_MAX_SQUARINGS + 1):
        if ladder.distance(k, witness) <= far:
            witness = int(ladder.every_start(k).distances.argmax())
            if ladder.distance(k, witness) <= far:
                return k - 1
    return _MAX_SQUARINGS


def _require_affordable(n: int, longest: int, rows: int) -> None:
    if (longest.bit_length() * n + rows) * n * (n + 200) > _WORK:
        raise too_large(f"these times take too many products of matrices with {n:,} states")
