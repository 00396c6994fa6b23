"""When an exact answer is refused: for its cost, or because rounding could change it."""

import math
from typing import NamedTuple

import numpy as np

from engine.data.matrices import Sparse
from engine.support.errors import TooLargeError


class Problem(NamedTuple):
    """What a search for a mixing time is given, and how far each part may be off."""

    P: Sparse
    accuracy: float  # the share by which an entry of P may be off
    pi: np.ndarray
    pi_error: float  # in L1
    start: np.ndarray | None  # a law, or None for the worst state


class Reading(NamedTuple):
    """A computed distance, and a bound on its error."""

    distance: float
    error: float
    rest: float = 0.0  # digits that a distance near 1 has no room for

    def excess(self, eps: float) -> float:
        return self.distance - eps + self.rest

    def ties(self, eps: float) -> bool:
        """Whether the distance agrees with eps to 13 digits, and rounding cannot part them."""
        margin = min(self.error + 2 * math.ulp(eps), 1e-13 * eps, 1e-9 * (1 - eps))
        return abs(self.excess(eps)) <= margin

    def exceeds(self, eps: float) -> bool:
        return self.excess(eps) > 0 and not self.ties(eps)


class DoubtError(TooLargeError):
    """Rounding could change the answer."""


def too_large(cause: str) -> TooLargeError:
    return TooLargeError(
        f"no exact answer: {cause}; use a smaller case, or simulate with engine.meeting_times"
    )


def crossing(t: int, before: Reading | None, after: Reading, eps: float) -> int:
    """Return t if the distance surely exceeds eps a step before t, and no longer does at t."""
    scale = min(eps, 1 - eps)
    # A distance that creeps passes within 13 digits of any eps, so only a clear step can tie.
    clear = before is None or before.excess(eps) > 1e-5 * scale
    tie = after.ties(eps) and clear and after.error < 1e-9 * scale
    reached = tie or after.excess(eps) + after.error <= 0
    if not reached or (before is not None and before.excess(eps) <= before.error):
        raise DoubtError(
            f"no exact answer: near t={t:,} the distance is within rounding error "
            f"({after.error:.1g}) of eps={eps!r}; pass another eps, or read exact.tv around that t"
        )
    return t
