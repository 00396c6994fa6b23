"""The classes of what the calls return, for annotations and `isinstance`.

You get them from the calls, and need not build one yourself.
"""

from engine.estimators.check_coupling import CouplingCheck, Discrepancy
from engine.estimators.contraction import Contraction
from engine.estimators.count import Count
from engine.estimators.lower_bound import LowerBound
from engine.estimators.mixing_time import MixingTime
from engine.estimators.ranges import Range
from engine.estimators.relaxation_time import RelaxationTime
from engine.estimators.unbiased import UnbiasedEstimate
from engine.estimators.wasserstein import WassersteinBound
from engine.meeting.result import MeetingTimes
from engine.meeting.tv_bound import TVBound
from engine.support.result import Status
from engine.theory.theorem import Theorem

__all__ = [
    "Contraction",
    "Count",
    "CouplingCheck",
    "Discrepancy",
    "LowerBound",
    "MeetingTimes",
    "MixingTime",
    "Range",
    "RelaxationTime",
    "Status",
    "TVBound",
    "Theorem",
    "UnbiasedEstimate",
    "WassersteinBound",
]
