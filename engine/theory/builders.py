"""Which theorems apply to a chain. Outside its assumptions, a builder raises `NoScopeError`."""

import contextlib
from functools import partial
from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.colorings import Colorings
from engine.chains.finite import FiniteChain
from engine.chains.hardcore import HardCore
from engine.chains.hypercube import Hypercube
from engine.chains.ising import Ising
from engine.chains.matchings import Matchings
from engine.chains.potts import Potts
from engine.chains.spin_system import SpinSystem
from engine.data.matrices import MAX_SPECTRAL
from engine.support import arguments
from engine.support.errors import NoScopeError
from engine.support.progress import Progress
from engine.theory import influences, matchings, paths, ratios
from engine.theory.theorem import Theorem, geometric


def proven(chain: Any) -> list[Theorem]:
    """Return every theorem that bounds the distance of `chain` from its worst start.

    Nothing is simulated, and the list is empty where no theorem applies.

    Examples
    --------
    >>> import networkx as nx
    >>> for theorem in proven(Colorings(nx.star_graph(5), q=11)):
    ...     print(theorem.name, theorem.steps_to(0.25))
    the theorem for q > 2 x largest degree 209
    path coupling on this graph 34
    """
    for_colorings = partial(many_colors, factor=4), partial(many_colors, factor=2), graph_paths
    theorems = []
    for build in minorization, cube, *for_colorings, dobrushin, ratio, graph_influences, gap:
        with contextlib.suppress(NoScopeError):
            theorems.append(build(chain))
    return theorems


def best(chain: Any, eps: float) -> tuple[Theorem, int] | None:
    """Return the theorem that reaches `eps` first, and its steps."""
    limits = [(theorem, theorem.steps_to(eps)) for theorem in proven(chain)]
    found = [(theorem, steps) for theorem, steps in limits if steps is not None]
    return min(found, key=lambda limit: limit[1], default=None)


def minorization(chain: Any, block: int = 1) -> Theorem:
    """Doeblin's bound, from the mass that all rows of P^block share."""
    _require(chain, FiniteChain)
    block = arguments.whole("block", block, low=1)
    # Each product of matrices, like the sum of a row, errs by at most n roundings.
    error = 2 * block * (chain.n_states + 4) * np.finfo(float).eps
    mass = _shared_mass(chain, block) * (1 - error) if error < 1 else 0
    if not mass > 0:
        raise NoScopeError(
            f"no state is shown to be reached from every state in exactly block={block:,} steps: "
            "try another block; a periodic chain, or one with two closed classes, has none"
        )
    return geometric("Doeblin's bound", mass, block=block)


def cube(chain: Any) -> Theorem:
    """The contraction of Hamming distance under the walk's coupling."""
    _require(chain, Hypercube)
    lazy = chain.walk == "lazy"
    name = "the coupon-collector bound" if lazy else "contraction of the cyclic coupling"
    return geometric(name, float(2 * (1 - chain.hold) / chain.n), chain.n)


def many_colors(chain: Any, factor: int) -> Theorem:
    """The contraction of colorings if q exceeds `factor` times the largest degree.

    For 4, both copies try the same color. For 2, they use Jerrum's swap, or the maximal coupling.
    """
    _require(chain, Colorings, dynamics=["metropolis", "heat-bath"], scan=["random"])
    n = chain.graph.n_vertices
    degree = chain.graph.max_degree
    if (spare := chain.q - factor * degree) <= 0:
        raise NoScopeError(
            f"q={chain.q} is not above {factor} times the largest degree, which is "
            f"{factor * degree}: raise q, or try engine.theory.path_coupling"
        )
    choices = chain.q - degree if factor == 2 and chain.dynamics == "heat-bath" else chain.q
    return geometric(f"the theorem for q > {factor} x largest degree", spare / (n * choices), n)


def graph_paths(chain: Any) -> Theorem:
    """Path coupling with the degree and neighbors of each vertex."""
    _require(chain, Colorings, dynamics=["metropolis", "heat-bath"], scan=["random"])
    if (curve := paths.disagreements(chain)) is None:
        raise NoScopeError(
            f"path coupling is not shown to contract with q={chain.q}: q must exceed the largest "
            f"eigenvalue of degrees plus adjacency, and q={2 * chain.graph.max_degree + 1} does"
        )
    return Theorem("path coupling on this graph", curve)


def dobrushin(chain: Any) -> Theorem:
    """Dobrushin's contraction, for the Ising and hard-core models at weak interaction."""
    bounds = _weak_interaction(chain)
    return geometric("Dobrushin's contraction", bounds.gap / chain.state_size, bounds.scale)


def ratio(chain: Any) -> Theorem:
    """The ratio bound, which gains up to a factor of 2 on `dobrushin` and does not reach as far."""
    if (curve := _weak_interaction(chain).ratio) is None:
        raise NoScopeError(
            f"the ratio bound does not reach {chain!r}: engine.theory.proven lists one that does"
        )
    return Theorem("the ratio bound", curve)


def graph_influences(chain: Any) -> Theorem:
    """Dobrushin's bound with the influence across each edge, for either scan."""
    _require(chain, Ising, Potts, SpinSystem, dynamics=["heat-bath"])
    if (curve := influences.curve(chain)) is None:
        raise _too_strong(chain)
    return Theorem("Dobrushin's bound on this graph", curve)


def gap(chain: Any) -> Theorem:
    """The spectral gap of matchings, which holds for every graph and fugacity."""
    _require(chain, Matchings, scan=["random"])
    return Theorem("the spectral gap of matchings", matchings.curve(chain.graph, chain.fugacity))


def _weak_interaction(chain: Any) -> ratios.Bounds:
    _require(chain, Ising, HardCore, scan=["random"])
    if (bounds := _ratios(chain)) is None:
        raise _too_strong(chain)
    return bounds


def _too_strong(chain: Any) -> NoScopeError:
    return NoScopeError(
        f"the interaction of {chain!r} is not shown to be weak enough for the theorem: "
        "call engine.meeting_times instead"
    )


@remembered
def _ratios(chain: Ising | HardCore) -> ratios.Bounds | None:
    if isinstance(chain, Ising):
        if chain.common_coupling is None or chain.dynamics != "heat-bath":
            raise NoScopeError(
                f"the theorem covers heat-bath dynamics with equal weights and equal fields, not "
                f"{chain!r}: engine.theory.proven lists any that apply"
            )
        return ratios.ising(chain.graph, chain.common_coupling, chain.field)
    return ratios.hard_core(chain.graph, chain.fugacity)


@remembered
def _shared_mass(chain: FiniteChain, block: int) -> float:
    """The sum over the columns of P^block of their least entries."""
    P = chain.P
    n = chain.n_states
    if block == 1:
        full = np.bincount(P.indices, minlength=n) == n
        # Columns are sorted, so each row lists the full ones in the same order.
        return float(P.data[full[P.indices]].reshape(n, -1).min(axis=0).sum())
    if n > MAX_SPECTRAL:
        raise NoScopeError(
            f"block={block:,} needs a dense power of a matrix with {n:,} states, and the limit is "
            f"{MAX_SPECTRAL:,}: pass block=1, or call engine.meeting_times"
        )
    with Progress(None, "matrix products"):
        return float(np.linalg.matrix_power(P.toarray(), block).min(axis=0).sum())


def _require(chain: Any, *kinds: type, **settings: list[str]) -> None:
    """Refuse a chain that is of none of these kinds, or whose settings are not among these."""
    if not isinstance(chain, kinds):
        wanted = " or ".join(f"an engine.{kind.__name__}" for kind in kinds)
        raise NoScopeError(f"chain is a {type(chain).__name__}: pass {wanted}")
    for name, covered in settings.items():
        if getattr(chain, name) not in covered:
            raise NoScopeError(
                f"the theorem does not cover {chain!r}, but only {' or '.join(covered)} {name}: "
                "call engine.meeting_times instead"
            )
