"""The hypercube's distance to stationarity, through the Hamming distance from the start.

All starts are alike, and all states at one distance are equally likely. Once the chi-square
distance is moderate, the law is a short sum over Krawtchouk polynomials. Before that the sum
cancels badly, and the law is advanced step by step over the weights that have mass.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.hypercube import Hypercube
from engine.chains.starts import RANDOM
from engine.data.matrices import ROUNDOFF, TINY, Sparse
from engine.exact import stepping
from engine.exact.model import Model
from engine.exact.pairs import PairChain, from_moves, require_few
from engine.exact.rounding import Crossing, Distance, verified_time
from engine.support.errors import too_large
from engine.support.progress import Progress

_MAX_DIMENSION = 10_000_000
_SMALL_DIMENSION = 20_000
_MODES = 150  # at each end of the spectrum; later ones add less than 1e-40
_MAX_NORM = 1e3  # of the coefficients, which multiplies rounding errors
_NO_MASS = 1e-48  # a probability that is dropped; all of them together stay below 1e-36
_WINDOW_STEPS = 64  # steps between moves of the window of weights


class CubeModel(Model):
    """A `Hypercube`. Its states are listed only for a matrix or a whole law."""

    chain: Hypercube

    def _list_states(self, limit: int) -> np.ndarray | None:
        n = self.chain.n
        if n >= limit.bit_length():
            return None
        return np.indices((2,) * n, self.chain.state_dtype).reshape(n, -1).T

    def indices(self, rows: np.ndarray) -> np.ndarray:
        return rows @ (1 << np.arange(self.chain.n))[::-1]  # a state is its index, in binary

    @remembered
    def transitions(self) -> Sparse:
        n = self.chain.n
        targets = np.arange(len(self.states()))[:, None] ^ np.append(0, 1 << np.arange(n))
        hold = float(self.chain.hold)
        return from_moves(targets, np.broadcast_to([hold] + [(1 - hold) / n] * n, targets.shape))

    @property
    def is_small(self) -> bool:
        return self.chain.n <= _SMALL_DIMENSION

    @remembered
    def _hamming(self) -> "HammingLaw":
        return HammingLaw(self.chain)

    def _is_stationary(self, x0: Any) -> bool:
        return x0 is not None and self.chain.read_start("x0", x0).kind == "random"

    def distances(self, times: list[int], x0: Any) -> list[float]:
        return [0.0] * len(times) if self._is_stationary(x0) else self._hamming().distances(times)

    def mixing_time(self, eps: float, x0: Any) -> Crossing:
        return Crossing(0, 0) if self._is_stationary(x0) else self._hamming().mixing_time(eps)

    def state(self, index: int) -> np.ndarray:
        return self.chain.extremes()[0][0]  # all starts are alike

    def is_irreducible(self) -> bool:
        return True

    def period(self) -> int:
        return 1

    def is_reversible(self) -> bool:
        return True

    def spectral_gap(self) -> float:
        return float(2 * (1 - self.chain.hold) / self.chain.n)

    def until_meeting(self, coupling: str, x0: Any, y0: Any) -> PairChain:
        """The chain of the Hamming distance k between the copies."""
        from scipy.stats import binom

        n = self.chain.n
        x = self.chain.read_start("x0", x0).array
        y = self.chain.read_start("y0", RANDOM if y0 is None else y0).array
        require_few(2 * n)
        k = np.arange(n + 1)
        start = binom.pmf(k, n, 0.5) if x is None or y is None else 1.0 * (k == (x != y).sum())
        # "identity" makes one of the k differing bits agree; "cyclic" two, or the last one.
        drop, probability = (1, k / n) if coupling == "identity" else (2, (k + (k == 1)) / (n + 1))
        targets = np.column_stack([k, np.maximum(k - drop, 0)])
        return PairChain(
            [from_moves(targets, np.column_stack([1 - probability, probability]))], start, k > 0
        )


class HammingLaw:
    """The law of the Hamming weight of a walk from 0."""

    def __init__(self, chain: Hypercube) -> None:
        n = self.n = chain.n
        if n > _MAX_DIMENSION:
            raise too_large(f"the dimension {n:,} is above {_MAX_DIMENSION:,}")
        self.hold = float(chain.hold)
        self.choices = int(n / (1 - chain.hold))  # equally likely moves, of which n flip a bit
        low = max(0, n // 2 - math.ceil(8 * math.sqrt(n)))  # 16 standard deviations
        w = np.arange(low, n - low + 1)
        pi = np.cumprod(np.append(1, (n - w[:-1]) / w[1:]))
        self.window = slice(low, n - low + 1)
        self.pi = pi / pi.sum()

        # Rows are pi times the orthonormal polynomials; mode n - j is mode j times (-1)^w.
        j = np.arange(min(n // 2, _MODES) + 1)
        link = np.sqrt(j * (n - j + 1.0))
        modes = [0 * self.pi, self.pi]
        for i in j[1:]:
            modes.append(((n - 2 * w) * modes[-1] - link[i - 1] * modes[-2]) / link[i])
        self.modes = np.array(modes[1:])
        self.signs = 1 - 2 * (w % 2)
        self.log_sizes = np.append(0, np.cumsum(np.log((n - j[1:] + 1) / j[1:]))) / 2
        self.counted = np.array([j > 0, 2 * j < n])  # mode 0 is pi, and mode n / 2 counts once
        flips = 2 * np.array([j, n - j])  # the eigenvalue is 1 - flips / choices
        self.negative = flips > self.choices
        with np.errstate(divide="ignore"):
            self.log_rates = np.log1p(-np.minimum(flips, 2 * self.choices - flips) / self.choices)
        # From this time on, the coefficients are small enough for the series to be accurate.
        self.series_start = bisect.bisect(
            range(100 * n), False, lo=1, key=lambda t: self._norm(t) <= _MAX_NORM
        )

    def _coefficients(self, t: int) -> np.ndarray:
        sizes = np.exp(np.minimum(self.log_sizes + t * self.log_rates, 100)) * self.counted
        return np.where(self.negative & bool(t % 2), -sizes, sizes)

    def _norm(self, t: int) -> float:
        return math.hypot(*self._coefficients(t).flat)

    def _by_series(self, t: int) -> Distance:
        slow, alternating = self._coefficients(t) @ self.modes
        distance = np.abs(slow + self.signs * alternating).sum() / 2
        return Distance(distance, (1e-12 + 4 * ROUNDOFF * len(self.pi)) * self._norm(t) + TINY)

    def _stepped_laws(self, last: int, bar: Progress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The law and pi on the weights with mass, from time 0; the law is changed in place."""
        n = self.n
        if last * 2 * len(self.pi) > stepping.WORK:  # each weight can rise or fall
            raise too_large(f"{last:,} steps before the cutoff in dimension {n:,} take too long")
        law = np.zeros(n + 1)
        pi = np.zeros(n + 1)
        law[0] = 1
        pi[self.window] = self.pi
        window = slice(0, 1)
        downs = np.arange(n + 1) / self.choices
        ups = downs[::-1].copy()
        while True:
            held = window.start + np.flatnonzero(law[window] > _NO_MASS)
            window = slice(max(held[0] - _WINDOW_STEPS, 0), held[-1] + _WINDOW_STEPS + 1)
            part = law[window]
            target = pi[window]
            up, down = ups[window][:-1], downs[window][1:]
            lower, upper = part[:-1], part[1:]
            for _ in range(_WINDOW_STEPS):
                yield part, target
                # Nothing is subtracted, so the smallest probabilities keep their digits.
                rising = lower * up
                falling = upper * down
                part *= self.hold
                upper += rising
                lower += falling
            bar.update(_WINDOW_STEPS)

    def _read(self, t: int, law: np.ndarray, pi: np.ndarray) -> Distance:
        overlap = float(np.minimum(law, pi).sum())
        error = ROUNDOFF * (32 + 4 * t + 4 * len(self.pi)) * overlap + 1e-36
        distance = 1 - overlap
        return Distance(distance, error, rest=1 - distance - overlap)

    def distances(self, times: list[int]) -> list[float]:
        """The distance at each of the ascending `times`."""
        early = {t for t in times if t < self.series_start}
        last = max(early, default=-1)
        with Progress(None, "exact steps", last + 1) as bar:
            laws = zip(range(last + 1), self._stepped_laws(last, bar), strict=False)
            found = [self._read(t, *law) for t, law in laws if t in early]
        return [distance.value for distance in [*found, *map(self._by_series, times[len(early) :])]]

    def mixing_time(self, eps: float) -> Crossing:
        """The first time within eps."""
        if self._by_series(self.series_start).exceeds(eps):
            t = bisect.bisect(
                range(2000 * self.n),
                False,
                lo=self.series_start,
                key=lambda t: not self._by_series(t).exceeds(eps),
            )
            return verified_time(t, self._by_series(t - 1), self._by_series(t), eps)
        with Progress(None, "exact steps", self.series_start) as bar:
            before = None
            laws = self._stepped_laws(self.series_start, bar)
            for t in itertools.count():
                if not (now := self._read(t, *next(laws))).exceeds(eps):
                    break
                before = now
        return verified_time(t, before, now, eps)
