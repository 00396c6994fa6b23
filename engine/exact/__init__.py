"""Exact answers, for chains small enough to compute with.

What would cost too much, or what rounding leaves in doubt, raises `TooLargeError`.
"""

from engine.exact.distance import law, mixing_time, tv
from engine.exact.enumeration import matrix, stationary
from engine.exact.pairs import disagreement, meeting_tail
from engine.exact.properties import (
    closed_classes,
    is_irreducible,
    is_reversible,
    period,
    spectral_gap,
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
