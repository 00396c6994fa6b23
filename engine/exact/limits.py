"""When an exact answer is refused: for its cost, or because rounding could change it."""

from typing import NamedTuple

import numpy as np

from engine.errors import TooLargeError

ROUNDOFF = float(np.finfo(float).eps)
_TIE = 1e-13  # a distance this near eps, relatively, equals it


class Reading(NamedTuple):
    """A computed distance, and an allowance for its error."""

    distance: float
    error: float

    def exceeds(self, eps: float) -> bool:
        return self.distance > eps * (1 + _TIE)


def too_large(cause: str) -> TooLargeError:
    return TooLargeError(
        f"no exact answer: {cause}; use a smaller case, or simulate with engine.meeting_times"
    )


def crossing(t: int, before: Reading | None, after: Reading, eps: float) -> int:
    """Return t if the distance surely exceeds eps a step before t, and no longer does at t."""
    tie = abs(after.distance - eps) <= _TIE * eps and after.error < 1e-9 * eps
    reached = tie or after.distance + after.error <= eps
    if not reached or (before is not None and before.distance - before.error <= eps):
        raise TooLargeError(
            f"no exact answer: near t={t:,} the distance is within rounding error "
            f"({after.error:.1g}) of eps={eps!r}; pass a larger eps, or read exact.tv around that t"
        )
    return t
