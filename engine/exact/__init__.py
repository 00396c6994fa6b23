"""Exact answers, for chains small enough to compute with.

What would cost too much, or what rounding leaves in doubt, raises `TooLargeError`.
"""

from engine.exact.calls import (
    closed_classes,
    disagreement,
    is_irreducible,
    is_reversible,
    law,
    matrix,
    meeting_tail,
    mixing_time,
    period,
    spectral_gap,
    stationary,
    tv,
)
from engine.support.errors import TooLargeError

__all__ = [
    "TooLargeError",
    "closed_classes",
    "disagreement",
    "is_irreducible",
    "is_reversible",
    "law",
    "matrix",
    "meeting_tail",
    "mixing_time",
    "period",
    "spectral_gap",
    "stationary",
    "tv",
]
