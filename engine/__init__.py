"""Certified bounds on the mixing times of Markov chains, from coupled runs."""

from engine import distributions, exact, theory
from engine.bounds import TVBound
from engine.chains.base import RANDOM
from engine.chains.colorings import Colorings
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.chains.matchings import Matchings
from engine.contracting import contraction
from engine.lower import lower_bound
from engine.mixing import mixing_time
from engine.pilot import NoMeetingError
from engine.readers import read_graph, read_matrix
from engine.results import MeetingTimes
from engine.simulation import meeting_times

__all__ = [
    "RANDOM",
    "Colorings",
    "FiniteChain",
    "Hypercube",
    "Matchings",
    "MeetingTimes",
    "NoMeetingError",
    "TVBound",
    "contraction",
    "distributions",
    "exact",
    "lower_bound",
    "meeting_times",
    "mixing_time",
    "read_graph",
    "read_matrix",
    "theory",
]
