"""Events that runs from the start are in more often than their partners, fitted to pilot runs.

Any event gives a true lower bound, so the fitting affects only how sharp it is.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.chains.statistics import Statistic
from engine.jobs.checks.events import hashes

MANY_RUNS = 300  # of a pilot, from which on it can fit a list of states
_SHORT_STATE = 32  # numbers; longer states never repeat
_RIDGE = 1e-3
_OVERLAP = 0.55  # the distance of two laws that begin to overlap
_CLEAR = 5  # standard errors, from which a shift shows its direction


@dataclass(frozen=True, eq=False)
class Observer:
    """Turns each state into a row: its statistics, that of its slow sites, and its hash."""

    statistics: list[Statistic]
    slow_part: Statistic

    @property
    def work(self) -> float:
        return sum(statistic.work for statistic in self.statistics)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        columns = [statistic(states) for statistic in (*self.statistics, self.slow_part)]
        return np.column_stack([*columns, _names(states)])


class Cut(NamedTuple):
    """The states whose row has a score above a threshold."""

    score: Callable[[np.ndarray], np.ndarray]
    threshold: float


Event = dict[int, Cut]  # it varies with time


def fitted(t: np.ndarray, ours: np.ndarray, theirs: np.ndarray, level: float) -> list[Event]:
    """Fit events to the two copies' observations, whose axes are time, run and column.

    The best mix of the statistics changes as their fast parts die out. So one mix is fitted when
    the two laws begin to overlap, and one when their distance falls to `level` or into the noise.
    The single statistic that is the last to show anything is kept too.
    """
    x = ours[..., :-2]
    y = theirs[..., :-2]
    sizes, errors = shifts(x, y)

    def last_time(distance: float, n_errors: float) -> int:
        is_clear = sizes > np.maximum(normal_shift(distance), n_errors * errors)
        return int(np.flatnonzero(is_clear.any(axis=1)).max(initial=0))

    times = last_time(_OVERLAP, _CLEAR), last_time(level, _CLEAR)
    mixes = [_discriminant(x[i:], y[i:]) for i in times]
    mixes.append(np.eye(x.shape[2], dtype=np.float32)[sizes[last_time(level, _CLEAR / 2)].argmax()])
    distinct = {abs(mix).tobytes(): np.append(mix, [0, 0]) for mix in mixes}
    cuts = [(weights, _midpoint) for weights in distinct.values()]
    n_runs = ours.shape[1]
    if n_runs >= MANY_RUNS / 10:
        cuts.append((np.append(mixes[1], [0, 0]), _kolmogorov_smirnov))
    if ours[..., -2].any():
        # The slow sites stand alone, since the noise of all the others would drown them.
        cuts.append((np.eye(ours.shape[2])[-2], _midpoint))
    events = [_threshold(t, ours, theirs, *cut) for cut in cuts]
    if n_runs >= MANY_RUNS and 1 < len(np.unique(theirs[-1, :, -1])) < 0.9 * n_runs:
        lists = map(_state_list, ours[..., -1], theirs[..., -1])
        events.append(dict(zip(t.tolist(), lists, strict=True)))
    return events


def list_shift(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the shift, and its error, of the list of states that half of the runs suggest."""
    half = len(x) // 2
    score = _state_list(_names(x[:half]), _names(y[:half])).score
    size, error = shifts(*(score(_names(each[half:])[:, None])[:, None] for each in (x, y)))
    return size[0], error[0]


def _names(states: np.ndarray) -> np.ndarray:
    """A hash of each state that fits a float; 0 for states so long that they never repeat."""
    return hashes(states) << 12 >> 12 if states.shape[1] <= _SHORT_STATE else np.zeros(len(states))


def shifts(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard deviations between the two copies' means, and their standard errors.

    The last two axes are run and column, and the result has one value for each column.
    """
    spread = np.maximum(np.sqrt((ours.var(axis=-2) + theirs.var(axis=-2)) / 2), 1e-50)
    differences = ours - theirs
    errors = differences.std(axis=-2, ddof=1) / np.sqrt(ours.shape[-2])
    return abs(differences.mean(axis=-2)) / spread, errors / spread


def normal_shift(distance: float) -> float:
    """Return the standard deviations between two normal laws that are so far apart."""
    return 2 * special.ndtri((1 + distance) / 2)


def differences(
    events: Sequence[Event], t: int, ours: np.ndarray, theirs: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """Return four columns for each event, with a row for each run.

    They are: whether only our copy is in the event; whether only its partner is; the difference of
    their scores; and its square. A run whose partner could not be drawn counts against the bound.
    """
    columns = []
    for score, threshold in (event[t] for event in events):
        x = score(ours)
        y = score(theirs)
        has_x = x > threshold
        has_y = y > threshold
        columns += [has_x & ~has_y & drawn, has_y & ~has_x | ~drawn, x - y, (x - y) ** 2]
    return np.column_stack(columns)


def _weighted(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # A matrix product could round a run's score differently in chunks of other sizes.
    return sum((rows[..., j] * weights[j] for j in np.flatnonzero(weights)), np.zeros(1))


def _discriminant(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Fisher's linear discriminant, at the first of the times."""
    # The laws hardly change shape after that, so all later times help to estimate the covariance.
    later = np.concatenate([ours, theirs])
    centered = (later - later.mean(axis=1, keepdims=True)).reshape(-1, ours.shape[2])
    scales = np.where(centered.any(axis=0), centered.std(axis=0), np.inf)
    standard = centered / scales
    correlation = standard.T @ standard / len(standard) + _RIDGE * np.eye(len(scales))
    solved = np.linalg.solve(correlation, (ours[0] - theirs[0]).mean(axis=0) / scales) / scales
    if not solved.any():
        return np.eye(len(scales), dtype=np.float32)[0]
    # Rounding makes the weights the same on every processor.
    return (solved / abs(solved).max()).astype(np.float32)


def _threshold(
    t: np.ndarray, ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray, cut: Callable
) -> Event:
    """The event on this weighted sum that `cut` chooses at each time.

    Once many runs no longer show a clear shift, a fit would be noise. The last fit then stays in
    force, separately for odd and even times, since the shift may alternate in sign.
    """
    x = _weighted(ours, weights)
    y = _weighted(theirs, weights)
    sizes, errors = shifts(x[..., None], y[..., None])
    last_clear = np.flatnonzero(sizes > _CLEAR * errors).max(initial=0)
    # The partners' law hardly changes, so most of the wander of their mean is noise that both
    # copies share.
    means = y.mean(axis=1, keepdims=True)
    wander = (means - np.median(means)) * (cut is _midpoint)
    by_parity: dict[int, Cut] = {}
    event = {}
    for i, time in enumerate(t.tolist()):
        if i <= last_clear or x.shape[1] < MANY_RUNS:
            sign, threshold = cut(x[i] - wander[i], y[i] - wander[i])
            score = functools.partial(_weighted, weights=sign * weights)
            latest = by_parity[time % 2] = Cut(score, threshold)
        event[time] = by_parity.get(time % 2, latest)
    return event


def _midpoint(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The sign and threshold halfway between two means, which suit nearly normal laws."""
    sign = 1.0 if x.mean() >= y.mean() else -1.0
    return sign, sign * (x.mean() + y.mean()) / 2


def _kolmogorov_smirnov(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The sign and threshold that part two samples best. It suits skewed laws, but is noisier."""
    values, surplus = _surplus(x, y)
    below = np.cumsum(surplus)
    best = int(abs(below).argmax())
    sign = -1.0 if below[best] > 0 else 1.0
    return sign, sign * values[best : best + 2].mean()


def _state_list(x: np.ndarray, y: np.ndarray) -> Cut:
    """The states whose hashes are in x more often than in y. It suits a chain with few states."""
    values, surplus = _surplus(x, y)
    return Cut(functools.partial(_is_listed, values[surplus > 0]), 0)


def _is_listed(names: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.isin(rows[:, -1], names).astype(float)


def _surplus(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and how much more often each is in x than in y."""
    values, places = np.unique(np.concatenate([x, y]), return_inverse=True)
    return values, np.bincount(places, np.repeat([1, -1], len(x)))
