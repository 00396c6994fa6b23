"""Events that runs from the start are in more often than their partners, fitted to trial runs.

Any event gives a true lower limit, so the fitting affects only how sharp it is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.chains.base import Chain
from engine.jobs.checks.events import hashes

MANY_RUNS = 1000  # trial runs, from which on their histograms are trusted
_SHORT_STATE = 32  # numbers; longer states never repeat
_RIDGE = 1e-3
_BEST_SHIFT = 1.5  # standard deviations between the two laws, at which to fit a discriminant
_SLOW, _NAME = -2, -1  # columns of a reading


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns each state into a row: the chain's statistics, the slow part's, and a name."""

    statistic: Callable[[np.ndarray], np.ndarray]
    origin: np.ndarray
    slow_sites: np.ndarray

    @classmethod
    def near(cls, chain: Chain, origin: np.ndarray, slow_sites: np.ndarray) -> "Reader":
        return cls(chain.statistic(origin), origin, slow_sites)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        unchanged = states[:, self.slow_sites] == self.origin[:, self.slow_sites]
        is_short = states.shape[1] <= _SHORT_STATE
        names = hashes(states) << 12 >> 12 if is_short else np.zeros(len(states))  # fits a float
        readings = np.column_stack([self.statistic(states), unchanged.sum(axis=1), names])
        return readings.astype(float).clip(-1e100, 1e100)  # a user's statistic may be infinite


@dataclass(frozen=True, eq=False)
class Cut:
    """At time number i, the states whose weighted reading, times a sign, is above a threshold."""

    weights: np.ndarray
    signs: np.ndarray
    thresholds: np.ndarray

    def score(self, i: int, readings: np.ndarray) -> np.ndarray:
        return self.signs[i] * _weighted(readings, self.weights)

    def holds(self, i: int, scores: np.ndarray) -> np.ndarray:
        return scores > self.thresholds[i]


@dataclass(frozen=True, eq=False)
class Table:
    """At time number i, the states that are listed. It suits a chain with few states."""

    names: list[np.ndarray]

    def score(self, i: int, readings: np.ndarray) -> np.ndarray:
        return np.isin(readings[:, _NAME], self.names[i]).astype(float)

    def holds(self, i: int, scores: np.ndarray) -> np.ndarray:
        return scores > 0


Event = Cut | Table


def fitted(ours: np.ndarray, theirs: np.ndarray) -> list[Event]:
    """Fit events to the two copies' readings, whose axes are time, run and column."""
    columns = np.eye(ours.shape[2])
    events: list[Event] = [_cut(_discriminant(ours, theirs), ours, theirs)]
    if ours[..., _SLOW].any():
        # Alone, since the noise of a large fast part would drown it in a discriminant.
        events.append(_cut(columns[_SLOW], ours, theirs))
    n_runs = ours.shape[1]
    if n_runs >= MANY_RUNS and 1 < len(np.unique(theirs[-1, :, _NAME])) < 0.9 * n_runs:
        pairs = zip(ours[..., _NAME], theirs[..., _NAME], strict=True)
        events.append(Table([_favored(*pair) for pair in pairs]))
    return events


def shifts(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """By time and statistic, the standard deviations between the two copies' means."""
    ours, theirs = ours[..., :_SLOW], theirs[..., :_SLOW]
    spread = np.sqrt((ours.var(axis=1) + theirs.var(axis=1)) / 2)
    return abs((ours - theirs).mean(axis=1)) / np.maximum(spread, 1e-150)


def differences(
    events: list[Event], i: int, ours: np.ndarray, theirs: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """For each run and event: only our copy is in it; only theirs is; the scores' gap; its square.

    A run with no partner counts against us.
    """
    columns = []
    for event in events:
        x, y = event.score(i, ours), event.score(i, theirs)
        has_x, has_y = event.holds(i, x), event.holds(i, y)
        columns += [has_x & ~has_y & drawn, has_y & ~has_x | ~drawn, x - y, (x - y) ** 2]
    return np.column_stack(columns)


def _weighted(readings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # A matrix product could round a run's score differently in chunks of other sizes.
    return sum((readings[..., j] * weights[j] for j in np.flatnonzero(weights)), np.zeros(1))


def _discriminant(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Fisher's weights for the chain's statistics, where the laws begin to overlap."""
    weights = np.zeros(ours.shape[2])
    i = int(abs(shifts(ours, theirs).max(axis=1) - _BEST_SHIFT).argmin())
    x, y = ours[i, :, :_SLOW], theirs[i, :, :_SLOW]
    covariance = np.atleast_2d(np.cov(x.T) + np.cov(y.T))
    if len(covariance) == 1 or not covariance.any():
        weights[0] = 1
        return weights
    variances = np.maximum(covariance.diagonal(), 1e-6 * covariance.max())
    solved = np.linalg.solve(covariance + _RIDGE * np.diag(variances), (x - y).mean(axis=0))
    # Rounding makes them the same on every processor.
    weights[:_SLOW] = np.round(solved / max(abs(solved).max(), 1e-300), 6)
    weights[0] += not weights.any()
    return weights


def _cut(weights: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Cut:
    scores = zip(_weighted(ours, weights), _weighted(theirs, weights), strict=True)
    signs, thresholds = np.array([_best_cut(x, y) for x, y in scores]).T
    return Cut(weights, signs, thresholds)


def _best_cut(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The sign and threshold that part two samples best."""
    if len(x) < MANY_RUNS:  # the means are then far less noisy than the histograms
        sign = 1.0 if x.mean() >= y.mean() else -1.0
        return sign, sign * (x.mean() + y.mean()) / 2
    values, surplus = _surplus(x, y)
    below = np.cumsum(surplus)
    best = int(abs(below).argmax())
    sign = -1.0 if below[best] > 0 else 1.0
    return sign, sign * values[best : best + 2].mean()


def _favored(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    values, surplus = _surplus(x, y)
    return values[surplus > 0]


def _surplus(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and how much more often each is in x than in y."""
    values, places = np.unique(np.concatenate([x, y]), return_inverse=True)
    return values, np.bincount(places, np.repeat([1, -1], len(x)))
