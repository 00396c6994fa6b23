"""Path coupling with the influences of the actual graph, and the influences of colorings.

Both dynamics extend to improper colorings and never leave the proper ones, so a path between two
proper colorings may change one vertex at a time. Let two colorings differ at w alone. An update of
v leaves them apart at v with probability at most C[v, w], where

    Metropolis: C = (D + A) / q        heat-bath: C = (qI - D)^-1 A

for the adjacency matrix A and the degrees D. The expected Hamming distance after t steps is then at
most 1'M^t 1, with M = (1 - 1/n) I + C/n. Writing M = (1 - p) I + pB makes that the mean of
1'B^k 1 over k ~ Binomial(t, p), which takes about one matrix product for each sweep, not each step.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from engine.chains.base import remembered
from engine.chains.colorings import Colorings
from engine.data.graphs import Graph
from engine.data.matrices import TINY
from engine.runtime.budget import SLIGHT_WORK
from engine.support.progress import Progress

Vector = NDArray[np.float64]
Product = Callable[[Vector], Vector]
Test = Callable[[Vector, Vector], bool]

# B = (1 - _DAMPING) I + _DAMPING C. Its diagonal damps the oscillation on bipartite graphs, and
# keeps every entry of B^k 1 above 4^-k, which does not underflow within _MAX_TERMS.
_DAMPING = 0.75
_MIN_TERMS = 32
_MAX_TERMS = 480
_WORK = 600_000_000  # visits to entries of arrays, over all terms
_NEGLIGIBLE = 1e-20


@dataclass(frozen=True, eq=False)
class Mixture:
    """The mean of a_k over k ~ Binomial(t, p), where a_k is geometric after the listed terms."""

    p: float
    terms: NDArray[np.float64]
    ratio: float

    def __call__(self, t: NDArray[np.int64]) -> NDArray[np.float64]:
        n_parts = int(t.size * len(self.terms) / SLIGHT_WORK) + 1  # keeps temporary arrays small
        parts = np.array_split(t.ravel().astype(float), n_parts)
        sums = [self._head(part) + self._tail(part) for part in parts]
        return np.concatenate(sums).reshape(t.shape)

    def _head(self, t: NDArray[np.float64]) -> NDArray[np.float64]:
        """The part of the mean that comes before the last listed term."""
        k = np.arange(len(self.terms) - 1)
        misses = np.maximum(t[:, None] - k, 0)
        with np.errstate(divide="ignore"):
            # A running product keeps the digits that a difference of log-gammas would lose.
            logs = np.cumsum(np.log(misses * self.p / (k + 1)), axis=1)
        logs = np.pad(logs, ((0, 0), (1, 0)))[:, :-1]
        return np.exp(logs + special.xlog1py(misses, -self.p) + np.log(self.terms[:-1])).sum(axis=1)

    def _tail(self, t: NDArray[np.float64]) -> NDArray[np.float64]:
        """The geometric part: a tail of the binomial law, tilted by the ratio."""
        last = len(self.terms) - 1
        rate = self.p * (1 - self.ratio)
        scale = np.log(self.terms[-1]) - special.xlogy(last, self.ratio)
        whole = np.exp(scale + special.xlog1py(t, -rate))
        if not last:
            return whole
        tilted = self.p * self.ratio / (1 - rate)
        return whole * special.betainc(last, np.maximum(t - last, 0) + 1, tilted) * (t >= last)


@dataclass(frozen=True, eq=False)
class GeometricTail:
    """A sequence whose first terms are listed, and which goes on geometrically."""

    terms: NDArray[np.float64]
    ratio: float

    def __call__(self, t: NDArray[np.int64]) -> NDArray[np.float64]:
        listed = np.minimum(t, len(self.terms) - 1)
        return self.terms[listed] * self.ratio ** (t - listed)


@remembered
def disagreements(chain: Colorings) -> Mixture | None:
    """Return the bound for colorings. It decays just when q exceeds the radius of D + A."""
    graph = chain.graph
    q = chain.q
    heat_bath = chain.dynamics == "heat-bath"
    degrees = graph.degrees.astype(float)
    if graph.n_edges and q <= graph.max_degree + 1:  # the eigenvalue of the largest star
        return None
    A = graph.adjacency().astype(float, copy=False)
    choices = q - degrees if heat_bath else q

    def influence(v: Vector) -> Vector:
        return (A @ v if heat_bath else A @ v + degrees * v) / choices

    def diverges(v: Vector, Cv: Vector) -> bool:  # a Rayleigh quotient of D + A has reached q
        return bool((v * choices) @ (Cv - v) >= 0)

    return random_scan(graph, influence, diverges)


def random_scan(graph: Graph, influence: Product, diverges: Test) -> Mixture | None:
    """Return an upper bound on 1'M^t 1 as a function of t, or None if it is not shown to decay.

    `influence(v)` is Cv, and `diverges(v, Cv)` is true only if C's spectral radius is 1 or more.
    """
    damping = max(_DAMPING, 1 / graph.n_vertices)
    roundings = graph.max_degree + 16
    sums = powers(graph, influence, diverges, damping, roundings)
    if sums is None:
        return None
    return Mixture(1 / (damping * graph.n_vertices), sums.terms, sums.ratio)


def powers(
    graph: Graph, product: Product, diverges: Test, damping: float, roundings: int
) -> GeometricTail | None:
    """Bound 1'B^k 1, where B = (1 - damping) I + damping C, and `product(v)` is Cv."""
    n = graph.n_vertices
    rounding = 1 + roundings * np.finfo(float).eps  # all terms are positive, so none cancel
    n_terms = min(max(_WORK // (2 * graph.n_edges + 8 * n), _MIN_TERMS), _MAX_TERMS)
    v = np.ones(n)
    terms = []
    with Progress(None, "path coupling", n_terms) as bar:
        for k in range(n_terms):
            moved = product(v)
            # A sweep can empty an entry, and raising one keeps the bound true.
            following = np.maximum((1 - damping) * v + damping * moved, TINY)
            terms.append(v.sum() * rounding**k)
            # If Bv <= ratio * v, then B^j v <= ratio^j v for all j (Collatz and Wielandt).
            ratio = float((np.where(moved > 0, following, (1 - damping) * v) / v).max() * rounding)
            if ratio < 1:
                excess = ratio - following.sum() / v.sum()
                if terms[-1] < _NEGLIGIBLE or excess < 1e-9 * (1 - ratio):
                    break
            elif diverges(v, moved) or not following.max() < 1 / _NEGLIGIBLE:
                return None
            v = following
            bar.update(1)
    return GeometricTail(np.array(terms), ratio) if ratio < 1 else None
