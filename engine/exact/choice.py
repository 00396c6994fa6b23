"""What the rest of the engine calls: a chain's model, and its method."""

from typing import Any

from engine.chains.base import Chain, as_chain
from engine.chains.custom.fitted import FittedChain
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.chains.protocols import Enumerable
from engine.chains.shuffle import Shuffle
from engine.exact.cube import CubeModel
from engine.exact.enumeration import EnumeratedModel
from engine.exact.model import MatrixModel, Model
from engine.exact.reached import DeckModel, ReachedModel
from engine.support.errors import too_large


def exact_model(chain: Chain, *starts: Any) -> Model:
    """Return what computes this chain's exact answers. Only a custom chain needs the `starts`."""
    chain = as_chain(chain, *starts)
    if isinstance(chain, FittedChain):
        return ReachedModel(chain)
    if isinstance(chain, Shuffle):
        return DeckModel(chain)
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
