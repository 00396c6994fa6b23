"""Exact answers, for chains small enough to compute with.

What would cost too much, or what rounding leaves in doubt, raises `TooLargeError`.
"""

from engine.exact.laws import disagreement, law, meeting_tail, mixing_time, stationary, tv
from engine.exact.structure import (
    closed_classes,
    is_irreducible,
    is_reversible,
    matrix,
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
