"""Certified bounds on the mixing times of Markov chains, from coupled runs."""

from engine import distributions
from engine.bounds import TVBound
from engine.chains.base import RANDOM
from engine.chains.colorings import Colorings
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.pilot import NoMeetingError
from engine.readers import read_graph, read_matrix
from engine.results import MeetingTimes
from engine.simulation import meeting_times

__all__ = [
    "RANDOM",
    "Colorings",
    "FiniteChain",
    "Hypercube",
    "MeetingTimes",
    "NoMeetingError",
    "TVBound",
    "distributions",
    "meeting_times",
    "read_graph",
    "read_matrix",
]
