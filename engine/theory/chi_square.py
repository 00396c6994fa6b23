"""From bounds on the chi-square distance, and a spectral gap, to a bound at every step.

This is for reversible chains with no negative eigenvalue, such as heat-bath with random scan. Four
times the squared distance is at most the chi-square distance, whose root each step multiplies by
the second eigenvalue or less.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 1e-6  # the relative amount by which B is raised, and a gap lowered
_SETTLED = 0.02  # below this B, the gap lowers the bound as fast as further peaks would


@dataclass(frozen=True, eq=False)
class GapCurve:
    """The curve exp(height + slope * t), with the height of the last start that t has reached."""

    starts: NDArray[np.float64]
    heights: NDArray[np.float64]
    slope: float

    def __call__(self, t: NDArray[np.int64]) -> NDArray[np.float64]:
        heights = self.heights[np.searchsorted(self.starts, t, side="right") - 1]
        return np.exp(np.minimum(heights + self.slope * t, 0))


def gap_curve(n_sites: int, gap: float, peaks: Iterable[tuple[float, float]]) -> GapCurve:
    """Return a bound on the distance from the worst start, which never rises.

    Parameters
    ----------
    n_sites : int
        The steps in a sweep.
    gap : float
        At most `n_sites` times the spectral gap of a step.
    peaks : iterable of (s, B)
        In order of s. With each site updated at rate 1 for the time s, ln(P(z, z) / pi(z)) is at
        most B for every z. They are read only while they fall faster than the gap would take them.
    """
    times = [0.0]
    logs = [math.inf]  # nothing is known before the first peak
    for time, peak in peaks:
        log = _log_chi_square(peak)
        if not log < logs[-1] - gap * (time - times[-1]):
            break
        times.append(time)
        logs.append(log)
        if peak < _SETTLED:
            break
    slope = math.log1p(-gap * (1 - _ROUNDING) / n_sites)
    starts = np.ceil(n_sites * np.array(times) / 2)
    heights = np.array(logs) / 2 - math.log(2) - slope * starts
    return GapCurve(starts, np.minimum.accumulate(heights), slope)


def _log_chi_square(peak: float) -> float:
    """ln(e^peak - 1), rounded up."""
    peak *= 1 + _ROUNDING
    return peak + math.log(-math.expm1(-peak))
