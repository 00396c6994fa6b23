"""An estimate of the distance at every time, from the differences that runs showed at some."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_SURE = 6  # standard errors, from which a difference or a shift is believed
_CLEAR = 0.3  # a difference that is believed however few the runs
_LEAST_FALL = 2  # factors of e, over which a rate can be fitted
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Decay:
    """A curve through some points, straight on a logarithmic scale, and an exponential beyond."""

    t: np.ndarray
    levels: np.ndarray
    rate: float  # of the exponential, for each step; 0 if the difference is not seen to fall
    rate_noise: float = 0.0  # about its standard error, as a share of it

    @classmethod
    def fit(cls, t: np.ndarray, sums: np.ndarray, n_runs: int) -> "Decay":
        """Fit one event. `sums` has a row for each time, of what `fitting.differences` gives.

        A difference of probabilities is lost in noise long before the shift of the mean score is,
        and by then the two are proportional. So the curve follows the difference, then the shift,
        and then the shift's last rate.
        """
        only_ours, only_theirs, shift, square = sums.T / n_runs
        levels = only_ours - only_theirs
        level_errors = np.sqrt((only_ours + only_theirs) / n_runs)
        shift_errors = np.sqrt(np.maximum(square - shift**2, 0) / n_runs)
        believed = np.flatnonzero(levels > np.minimum(_SURE * level_errors, _CLEAR))
        if not len(believed):
            return cls(t[:1], np.full(1, _TINY), math.inf)
        anchor = last = int(believed[-1])
        while (
            last + 1 < len(t)
            and min(shift[last], shift[last + 1] - _SURE * shift_errors[last + 1]) > 0
        ):
            last += 1
        curve = np.maximum.accumulate(levels[anchor::-1])[::-1]
        curve = np.append(curve, levels[anchor] * shift[anchor + 1 : last + 1] / shift[anchor])
        rate = _rate(t[: last + 1], shift[: last + 1])
        if last + 1 < len(t):
            rest = (shift if shift[last] > 0 else levels)[last:]
            if rate * t[last] < _LEAST_FALL:  # too little of the fall was believed to show its rate
                rate = _rate_of_rest(t[last:], rest, n_runs)
            # A fall may also be too sudden for the points before it to show.
            most = max(levels[last + 1], 0) + 3 * level_errors[last + 1] + 3 / n_runs
            rate = max(rate, math.log(curve[-1] / most) / (t[last + 1] - t[last]))
        # The rate is a fall over the later half of the time, whose end is by far the least sure.
        values, errors = (shift, shift_errors) if shift[last] > 0 else (levels, level_errors)
        fall = max(rate * t[last] / 2, 1 if last + 1 < len(t) else _TINY)
        noise = errors[last] / values[last] / fall
        return cls(t[: last + 1], np.minimum.accumulate(curve), rate, float(noise))

    def at(self, t: ArrayLike) -> np.ndarray:
        """The estimate after `t` steps."""
        steps = np.asarray(t, float)
        beyond = np.maximum(steps - self.t[-1], 0)
        return np.exp(np.interp(steps, self.t, np.log(self.levels)) - min(self.rate, 1e3) * beyond)

    def time_to(self, level: float) -> float:
        """When the estimate falls to `level`; infinite if it does not."""
        if level >= self.levels[0]:
            return float(self.t[0])
        if level < self.levels[-1]:
            fall = math.log(self.levels[-1] / level)
            return self.t[-1] + fall / self.rate if self.rate > 0 else math.inf
        i = int(np.argmax(self.levels <= level))
        before, after = np.log(self.levels[i - 1 : i + 1])
        share = (before - math.log(level)) / (before - after)
        return float(self.t[i - 1] + share * (self.t[i] - self.t[i - 1]))


def _rate(t: np.ndarray, shift: np.ndarray) -> float:
    """The rate at which the shift falls, over the later half of the time."""
    late = (t >= t[-1] / 2) | (np.arange(len(t)) >= len(t) - 2)
    late &= shift > 0
    if late.sum() < 2:
        return 0.0
    slope = np.polyfit(t[late] / t[-1], np.log(shift[late]), 1)[0] / t[-1]
    return max(-float(slope), 0.0)


def _rate_of_rest(t: np.ndarray, values: np.ndarray, n_runs: int) -> float:
    """The rate of the exponential from the first value with the same sum as the noisy others."""
    steps = t[1:] - t[0]
    total = max(values[1:].sum() / values[0], 1 / n_runs)
    rates = np.geomspace(0.01 / steps[-1], 30 / steps[0], 400)
    sums = np.exp(-np.outer(rates, steps)).sum(axis=1)
    return float(rates[sums >= total].max(initial=0))
