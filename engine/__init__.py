"""Certified bounds on the mixing times of Markov chains, from coupled runs."""

from engine import distributions, exact, examples, theory
from engine.bounds import TVBound
from engine.chains.base import RANDOM
from engine.chains.colorings import Colorings
from engine.chains.custom import CustomChain
from engine.chains.finite import FiniteChain
from engine.chains.hardcore import HardCore
from engine.chains.hypercube import Hypercube
from engine.chains.ising import Ising
from engine.chains.matchings import Matchings
from engine.checking import check_coupling
from engine.contracting import contraction
from engine.counting import count
from engine.lower import lower_bound
from engine.mixing import mixing_time
from engine.pilot import NoMeetingError
from engine.readers import read_graph, read_matrix
from engine.results import MeetingTimes
from engine.sampling import sample
from engine.simulation import meeting_times
from engine.storage import load
from engine.studies import study

__all__ = [
    "RANDOM",
    "Colorings",
    "CustomChain",
    "FiniteChain",
    "HardCore",
    "Hypercube",
    "Ising",
    "Matchings",
    "MeetingTimes",
    "NoMeetingError",
    "TVBound",
    "check_coupling",
    "contraction",
    "count",
    "distributions",
    "exact",
    "examples",
    "load",
    "lower_bound",
    "meeting_times",
    "mixing_time",
    "read_graph",
    "read_matrix",
    "sample",
    "study",
    "theory",
]
