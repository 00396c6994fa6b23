"""Certified bounds on the mixing times of Markov chains, from coupled runs."""

from engine.support import startup  # noqa: F401 (it must be first)

# isort: split
from engine import couplings, distributions, exact, examples, results, theory
from engine.chains.colorings import Colorings
from engine.chains.custom.chain import CustomChain
from engine.chains.finite import FiniteChain
from engine.chains.hardcore import HardCore
from engine.chains.hypercube import Hypercube
from engine.chains.ising import Ising
from engine.chains.matchings import Matchings
from engine.chains.potts import Potts
from engine.chains.random_cluster import RandomCluster
from engine.chains.random_walk import RandomWalk
from engine.chains.shuffle import Shuffle
from engine.chains.spin_system import SpinSystem
from engine.chains.starts import RANDOM
from engine.estimators.check_coupling import check_coupling
from engine.estimators.contraction import contraction
from engine.estimators.count import count
from engine.estimators.lower_bound import lower_bound
from engine.estimators.mixing_time import mixing_time
from engine.estimators.relaxation_time import relaxation_time
from engine.estimators.sample import sample
from engine.estimators.unbiased import unbiased
from engine.estimators.wasserstein import wasserstein_bound
from engine.meeting.result import MeetingTimes
from engine.meeting.simulation import meeting_times
from engine.meeting.storage import load
from engine.meeting.tv_bound import TVBound
from engine.readers import read_graph, read_matrix, read_model
from engine.studies import study
from engine.support.docstrings import fill_in as _fill_in
from engine.support.errors import NoMeetingError

__version__ = "0.3.0"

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
    "Potts",
    "RandomCluster",
    "RandomWalk",
    "Shuffle",
    "SpinSystem",
    "TVBound",
    "check_coupling",
    "contraction",
    "count",
    "couplings",
    "distributions",
    "exact",
    "examples",
    "load",
    "lower_bound",
    "meeting_times",
    "mixing_time",
    "read_graph",
    "read_matrix",
    "read_model",
    "relaxation_time",
    "results",
    "sample",
    "study",
    "theory",
    "unbiased",
    "wasserstein_bound",
]

_fill_in(globals()[name] for name in __all__)
