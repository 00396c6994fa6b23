"""Each theorem as a function that returns steps after which every start is within `eps`."""

import math

from engine.chains.colorings import Colorings
from engine.chains.finite import FiniteChain
from engine.chains.hardcore import HardCore
from engine.chains.hypercube import Hypercube
from engine.chains.ising import Ising
from engine.chains.matchings import Matchings
from engine.chains.pairwise import Pairwise
from engine.support import arguments
from engine.support.errors import NoScopeError
from engine.theory import builders
from engine.theory.theorem import Theorem, geometric


def doeblin(chain: FiniteChain, eps: float = 0.25, *, block: int = 1) -> int:
    """Return Doeblin's bound on the mixing time: d(t) <= (1 - m) ** (t // block).

    Here m is the sum over y of the least P^block(x, y), the mass that all rows share. It must be
    positive, which holds for a long enough block if the chain is ergodic.

    Parameters
    ----------
    chain : FiniteChain
    block : int
        Above 1, the matrix is made dense, and may have at most 2,000 states.

    Examples
    --------
    >>> doeblin(FiniteChain([[0.9, 0.1], [0.5, 0.5]]), 0.01)
    6
    """
    return _steps(builders.minorization(chain, block), eps)


def contraction(rate: float, diameter: float, eps: float = 0.25) -> int:
    """Return ceil(ln(diameter / eps) / -ln(1 - rate)), the mixing time of a contracting coupling.

    Parameters
    ----------
    rate : float
        From every pair of states, a coupled step multiplies the expected distance by at most
        1 - `rate`. It lies in (0, 1].
    diameter : float
        The largest distance between two states, in units in which the least is 1 or more.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> contraction(rate=0.1, diameter=10)
    36
    """
    rate = arguments.finite("rate", rate)
    diameter = arguments.finite("diameter", diameter)
    if not 0 < rate <= 1:
        raise ValueError(f"rate={rate!r} is no contraction: pass a number above 0 and at most 1")
    if diameter < 1:
        raise ValueError(
            f"diameter={diameter!r} is below 1: scale the metric so that distinct states are at "
            "least 1 apart"
        )
    return _steps(geometric("contraction", rate, diameter), eps)


def boosting(steps: int, eps: float, *, distance: float = 1 / (2 * math.e)) -> int:
    """Return steps * ceil(ln(eps) / ln(2 * distance)), which carries a mixing time down to `eps`.

    The largest distance between two starts is submultiplicative, and at most twice the distance
    to stationarity. With the default `distance`, the result is steps * ceil(ln(1 / eps)).

    Parameters
    ----------
    steps : int
        After this many steps, every start is within `distance` of stationarity.
    distance : float
        Below 1/2.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> boosting(100, 1e-6)
    1400
    """
    steps = arguments.whole("steps", steps, low=1)
    distance = arguments.fraction("distance", distance)
    if distance >= 0.5:
        raise ValueError(
            f"distance={distance!r} cannot be boosted: pass the steps to a distance below 1/2"
        )
    # One step down from the rounded difference, which is 1 when the distance is tiny.
    return _steps(geometric("boosting", math.nextafter(1 - 2 * distance, 0), block=steps), eps)


def lazy_hypercube(n: int, eps: float = 0.25) -> int:
    """Return a bound on the mixing time of `Hypercube(n)`, at most ceil(n ln(n / eps)).

    Copies that set the same bit to the same value have met once every bit has been picked, so
    d(t) <= n (1 - 1/n)^t.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> lazy_hypercube(64)
    353
    """
    return _steps(builders.cube(Hypercube(n)), eps)


def active_hypercube(n: int, eps: float = 0.25) -> int:
    """Return a bound for `Hypercube(n, "active")`, at most ceil((n + 1)/2 ln(n / eps)).

    Under the cyclic coupling, a Hamming distance k >= 2 falls by 2 with probability k/(n + 1), and
    a distance of 1 falls by 1 with probability 2/(n + 1). Either way its mean is multiplied by
    1 - 2/(n + 1), so d(t) <= n (1 - 2/(n + 1))^t.

    Examples
    --------
    >>> active_hypercube(64)
    178
    """
    return _steps(builders.cube(Hypercube(n, "active")), eps)


def colorings_4delta(chain: Colorings, eps: float = 0.25) -> int:
    """Return the mixing time bound for q > 4Δ: d(t) <= n (1 - (q - 4Δ)/(nq))^t.

    Both copies try the same color at the same vertex; Δ is the largest degree. The chain must use
    random scan, with Metropolis dynamics or heat-bath, which contracts faster.

    Examples
    --------
    >>> import networkx as nx
    >>> colorings_4delta(Colorings(nx.petersen_graph(), q=13))
    478
    """
    return _steps(builders.many_colors(chain, 4), eps)


def colorings_2delta(chain: Colorings, eps: float = 0.25) -> int:
    """Return Jerrum's mixing time bound for q > 2Δ: d(t) <= n (1 - (q - 2Δ)/(nq))^t.

    Δ is the largest degree. The chain must use random scan, with Metropolis dynamics or heat-bath,
    for which the rate rises to (q - 2Δ)/(n (q - Δ)).

    References
    ----------
    Jerrum (1995), A very simple algorithm for estimating the number of k-colorings of a low-degree
    graph.

    Examples
    --------
    >>> import networkx as nx
    >>> colorings_2delta(Colorings(nx.petersen_graph(), q=13))
    67
    """
    return _steps(builders.many_colors(chain, 2), eps)


def path_coupling(chain: Colorings, eps: float = 0.25) -> int:
    """Return the mixing time bound of path coupling on the chain's own graph: d(t) <= 1'M^t 1.

    With the adjacency matrix A and the diagonal matrix of degrees D,

        Metropolis: M = (1 - 1/n) I + (D + A) / (nq)
        heat-bath:  M = (1 - 1/n) I + (qI - D)^-1 A / n

    The chain must use random scan, and q must exceed the largest eigenvalue of D + A. That is 2Δ
    on a regular graph, where this is `colorings_2delta`, and only Δ + 1 on a star. The work is
    capped, so on a large irregular graph the result can exceed the formula's, and a q barely above
    the eigenvalue can be refused.

    References
    ----------
    Bubley and Dyer (1997), Path coupling: a technique for proving rapid mixing in Markov chains.

    Examples
    --------
    >>> import networkx as nx
    >>> path_coupling(Colorings(nx.star_graph(20), q=25))
    357
    """
    return _steps(builders.graph_paths(chain), eps)


def dobrushin(chain: Pairwise | HardCore, eps: float = 0.25) -> int:
    """Return Dobrushin's bound on the mixing time of heat-bath dynamics: d(t) <= 1'M^t 1.

    C[v, u] bounds how far changing u moves the law of an update of v. For two values with the
    coupling J and the field h, and m = max(0, |h| - the sum of v's other |J|), it is
    (tanh(m + |J|) - tanh(m - |J|)) / 2. For a table whose largest log cross-ratio is D, it is
    tanh(D/4). With random scan M = (1 - 1/n) I + C/n; a sweep applies the rows of C in order.

    C's spectral radius must be below 1: on a torus, |beta| < 0.255 for `Ising` and 0.511 for
    `Potts`. No table may forbid a pair of values. `HardCore`, and `Ising` with equal weights and
    equal fields, have sharper influences under random scan, and get the better of the two bounds.

    References
    ----------
    Dobrushin (1968), The description of a random field by means of conditional probabilities and
    conditions of its regularity.

    Examples
    --------
    >>> import engine, networkx as nx
    >>> signed = nx.Graph([(0, 1, {"weight": 1}), (1, 2, {"weight": -2})])
    >>> dobrushin(engine.Ising(signed, 0.2))
    12
    """
    found = []
    for build in builders.dobrushin, builders.graph_influences:
        try:
            found.append(_steps(build(chain), eps))
        except NoScopeError:
            if not found and (build is builders.graph_influences or isinstance(chain, HardCore)):
                raise
    return min(found)


def ratio_bound(chain: Ising | HardCore, eps: float = 0.25) -> int:
    """Return the ratio bound on the mixing time of the Ising or hard-core model, with random scan.

    It bounds the chi-square distance, and so gains up to a factor of 2 on any coupling. The
    interaction must be weak: at degree 4, |beta| up to about 0.2 with no field, or a fugacity below
    1/3. The work is capped, so a large irregular graph is bounded by the worst neighbors that a
    vertex of each degree has. A hub can make it weaker than Dobrushin's contraction, which `proven`
    also lists. The proof is in docs/proofs/ratio-bound.md.

    Examples
    --------
    >>> import networkx as nx
    >>> ratio_bound(HardCore(nx.grid_2d_graph(32, 32, periodic=True), 0.1))
    7678
    """
    return _steps(builders.ratio(chain), eps)


def matchings_gap(chain: Matchings, eps: float = 0.25) -> int:
    """Return the bound on the mixing time of matchings that a proven spectral gap gives.

    With m edges and a gap of g for each sweep, d(t) <= (1 - g/m)^t / (2 sqrt(least pi)). It holds
    for random scan on any graph at any fugacity, and is far above the truth: use it where no
    bounding chain coalesces. The proof, with g, is in docs/proofs/matchings-gap.md.

    Examples
    --------
    >>> import networkx as nx
    >>> matchings_gap(Matchings(nx.petersen_graph()))
    1289
    """
    return _steps(builders.gap(chain), eps)


def _steps(theorem: Theorem, eps: float) -> int:
    if (steps := theorem.steps_to(eps)) is None:
        raise ValueError(f"{theorem.name} does not reach eps={eps!r} in 2**62 steps: raise eps")
    return steps
