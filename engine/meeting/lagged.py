"""The L-lag estimate of Biswas, Jacob and Vanetti (2019).

The distance after t steps is at most the mean of J = max(0, ceil((T - t) / L)), for the meeting
time T and the lag L.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from engine.runtime.summaries import Tally


def moments(tally: Tally, lag: int, steps: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """Return the mean and variance of J at each time; an unmet run's J has no bound."""
    mean = np.full(steps.shape, np.inf)
    square = np.zeros(steps.shape)
    if tally.n_unmet:
        return mean, square
    weights = tally.counts / tally.n_runs
    for index, t in np.ndenumerate(steps):
        first = np.searchsorted(tally.values, t, "right")
        J = ((tally.values[first:] - (t + 1)) // lag).astype(float) + 1
        terms = weights[first:] * J
        mean[index] = terms.sum()
        square[index] = (terms * J).sum()
    return mean, np.maximum(square - mean**2, 0.0)


def upper(tally: Tally, lag: int, steps: NDArray[np.int64], alpha: float) -> NDArray[np.float64]:
    """Return the estimate plus its margin, which keeps the curve from rising."""
    mean, variance = moments(tally, lag, steps)
    return np.minimum(mean + margin(variance, tally.n_runs, alpha), 1.0)


def margin(variance: NDArray, n_runs: int, alpha: float, unit: NDArray | float = 1.0) -> NDArray:
    """Return z standard errors, widened as in Wilson's interval for terms of 0 or `unit`.

    The widening leaves z^2 units / n_runs where no run is left.
    """
    spread = special.ndtri(alpha / 2) ** 2 / n_runs
    return spread * unit / 2 + np.sqrt(spread * variance + (spread * unit) ** 2 / 4)
