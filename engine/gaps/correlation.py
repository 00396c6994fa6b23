"""How slowly a reversible chain forgets, at least, from the memory of one statistic.

In stationarity, the correlation of any statistic with itself s steps later is at most lambda^s, for
the largest modulus lambda among the eigenvalues after the first.
"""

import math
from typing import NamedTuple

import numpy as np

from engine.gaps.experiment import Findings
from engine.runtime.batch import Batch
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import PILOT_KEY

FAINT = 1e-6  # the event that is the last to fall this low has the longest memory
_TRIAL_RUNS = 256
_CLIP = 2.5  # standard deviations, at which the statistic is cut off
_LARGEST_BET = 0.45  # every term is at least -2, so every factor stays positive


class Rate(NamedTuple):
    """A figure for -ln(lambda)."""

    value: float
    noise: float  # about its standard error, as a share of it


def fastest_rate(found: Findings, alpha: float, key: int, resources: Resources) -> Rate | None:
    """Return a limit that -ln(lambda) exceeds with probability at most `alpha`, if one is shown.

    `found` must have exact draws as partners. It only suggests the statistic and the lag.
    """
    lag = 2 * math.ceil(min(found.relaxation(FAINT), found.experiment.t[-1]) / 4) or 2
    trial = _Memory(found, lag).collect(_TRIAL_RUNS, PILOT_KEY, resources)
    values = _Memory(found, lag).collect(found.n_runs, key, resources)
    if np.isnan(trial).any() or np.isnan(values).any() or not trial.std():
        return None
    trial, values = (
        ((v - trial.mean()) / (_CLIP * trial.std())).clip(-1, 1) for v in (trial, values)
    )
    noise = _terms(trial, np.corrcoef(trial)[0, 1], 0).std()
    bet = min(_LARGEST_BET, math.sqrt(2 * math.log(2 / alpha) / found.n_runs) / max(noise, 1e-9))
    rho = least_correlation(values, bet, alpha)
    if not rho > 0:
        return None
    error = _terms(values, rho, 0).std() / math.sqrt(found.n_runs) / np.mean(values**2)
    return Rate(-math.log(rho) / lag, float(error / rho / -math.log(rho)))


def least_correlation(values: np.ndarray, bet: float, alpha: float) -> float:
    """Return a lower limit on the correlation of two rows that have one law, within [-1, 1].

    If the correlation is at most rho, the terms have a mean of at most 0. A fortune that is bet on
    each in turn then reaches 2 / alpha with probability at most alpha / 2. The other half of
    `alpha` pays for Hoeffding's limit on the mean.
    """
    n = values.shape[1]
    squared_mean = min(abs(values.mean()) + math.sqrt(2 * math.log(4 / alpha) / n), 1) ** 2

    def is_refuted(rho: float) -> bool:
        return np.log1p(bet * _terms(values, rho, squared_mean)).sum() >= math.log(2 / alpha)

    low, high = 0.0, 1.0
    # The logarithm of the fortune is concave in rho, so all between two refuted values are too.
    for _ in range(30 if is_refuted(0) else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if is_refuted(middle) else (low, middle)
    return low


def _terms(values: np.ndarray, rho: float, squared_mean: float) -> np.ndarray:
    a, b = values
    return a * b - rho * (a * a + b * b) / 2 - (1 - rho) * squared_mean


class _Memory:
    """The slowest event's score, at an exact draw and `lag` steps later; NaN with no draw."""

    def __init__(self, found: Findings, lag: int) -> None:
        slowest = found.slowest(FAINT)
        self._experiment = found.experiment
        self._event = found.experiment.events[slowest]
        # An event is fitted best while its gap is still plain to see.
        plain = found.decays[slowest].time_to(0.1)
        self._moment = int(np.searchsorted(found.experiment.t[:-1], plain))
        self._t = np.array([0, lag])

    def collect(self, n_runs: int, key: int, resources: Resources) -> np.ndarray:
        task = self._experiment.comparison.task(self, key, self._t)
        return np.concatenate(list(resources.chunks(task, n_runs, label="correlation")), axis=1)

    def __call__(self, batch: Batch) -> np.ndarray:
        starts, draws, drawn = self._experiment.comparison.begin(batch)
        path = self._experiment.comparison.follow(batch, starts, draws, self._t)
        scores = [self._event.score(self._moment, self._experiment.reader(y)) for _, y in path]
        return np.where(drawn, scores, np.nan)
