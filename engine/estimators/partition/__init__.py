"""The partition function of a pairwise model: summed exactly, or bounded from perfect samples."""

from collections.abc import Callable
from typing import NamedTuple

from engine.runtime.context import Context

PILOT_DRAWS = 128  # at each point of a path
FIRST_POINTS = 9  # evenly spaced, which every pilot visits


class Request(NamedTuple):
    """Asks for limits of ln Z that are `width` apart, and miss with probability at most `alpha`."""

    width: float
    alpha: float
    context: Context
    announce: Callable[[float], None]  # it is told the seconds that one worker will need


class Interval(NamedTuple):
    """An estimate of ln Z and its limits, the draws that were made, and the standard error."""

    estimate: float
    low: float
    high: float
    n_draws: int = 0
    standard_error: float = 0.0
