"""What the rest of the engine calls: a chain's model, its method, and a time within a budget."""

from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.chains.protocols import Enumerable
from engine.exact import stepping
from engine.exact.cube import CubeModel
from engine.exact.enumeration import EnumeratedModel
from engine.exact.model import MatrixModel, Model
from engine.exact.reached import ReachedModel
from engine.support.errors import too_large

_ENTRY_WORK = 1000  # to find the stationary law, for each entry of a typical matrix


def exact_model(chain: Chain, *starts: Any) -> Model:
    """Return what computes this chain's exact answers. Only a custom chain needs the `starts`."""
    chain = as_chain(chain, *starts)
    if isinstance(chain, FittedChain):
        return ReachedModel(chain)
    if isinstance(chain, Hypercube):
        return CubeModel(chain)
    if isinstance(chain, FiniteChain):
        return MatrixModel(chain)
    if isinstance(chain, Enumerable):
        return EnumeratedModel(chain)
    raise too_large(f"the states of {chain!r} cannot be listed")


def exact_method(chain: Chain, *starts: Any) -> str:
    """Return how an exact answer is found, with the states that it covers unless that is all."""
    return " over ".join(filter(None, ["exact computation", exact_model(chain, *starts).coverage]))


def mixing_time_from(chain: FiniteChain, eps: float, state: np.ndarray, max_work: float) -> int:
    """Return the mixing time from one state, given as kernels hold it (`Start.array`).

    It raises `TooLargeError` if the stationary law, or else the steps, would take more than about
    `max_work` units of work. The cost of the law is estimated from the size of the matrix, and a
    badly conditioned one can add a few seconds.
    """
    if _ENTRY_WORK * chain.P.nnz > max_work:
        raise too_large(f"{chain!r} has too many states to solve for its stationary law")
    problem = MatrixModel(chain).problem(1.0 * (np.arange(chain.n_states) == state.item()))
    return stepping.mixing_time(problem, eps, max_work).steps
