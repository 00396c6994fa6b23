"""Clusters of pairwise models: perfect samples of ferromagnets, and Swendsen-Wang steps."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from engine._kernels.chains.clusters import Clusters, clusters
from engine._kernels.chains.color_sets import MOST_IN_SET, ColorSets
from engine._kernels.chains.forests import color_clusters, packed
from engine._kernels.jit import call
from engine.chains.base import remembered
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import WorstStart
from engine.chains.random_cluster import RandomCluster
from engine.chains.sites import Step
from engine.data.graphs import Graph
from engine.runtime.batch import Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError, TooLargeError
from engine.support.memory import require_memory

if TYPE_CHECKING:
    from engine.chains.pairwise import Pairwise

_ROUNDING = 2.0**-48  # a smaller field is only rounding error, from a table with equal entries
_SITE_WORK, _EDGE_WORK = 10, 4  # of a Swendsen-Wang step of two copies
_MOST_ENTRIES = 2200**2  # of a table over the pairs of states, or over the sets of edges
_WIDEST_FIELD = 300.0  # in sum; the weights of states then stay far from underflow
_OTHER_SCOPES = "pass x0, for a bound from that start"


class Bonds(NamedTuple):
    """Weights exp(sum of `strengths` over the satisfied edges + sum of fields s_v).

    An edge is satisfied if its ends agree or, where it is `crossing`, if they differ. Only two
    values allow crossing edges and fields.
    """

    strengths: np.ndarray
    crossing: np.ndarray
    fields: np.ndarray


@remembered
def bonds_of(chain: Pairwise) -> Bonds | None:
    """The chain's weights in that form, if it is an Ising model or a Potts ferromagnet."""
    if (spins := chain.as_spins()) is not None:
        fields = np.where(abs(spins.fields) < _ROUNDING, 0.0, spins.fields)
        return Bonds(2 * abs(spins.couplings), spins.couplings < 0, fields)
    sites, pairs, kinds, strengths = chain.terms()
    if len(chain.site_values) < 3 or (sites != sites[:, :1]).any() or np.isinf(pairs).any():
        return None
    alike, unlike = pairs[:, :1, :1], pairs[:, :1, 1:2]
    gains = (alike - unlike).ravel()[kinds] * strengths
    is_potts = (pairs == np.where(np.eye(len(chain.site_values), dtype=bool), alike, unlike)).all()
    if not is_potts or (gains < 0).any():
        return None
    return Bonds(gains, np.zeros(len(gains), bool), np.zeros(chain.state_size))


class EdwardsSokal(NamedTuple):
    """A ferromagnet's random-cluster model, by the coupling of Edwards and Sokal.

    Vertex 0 is the ghost, which stands for the fields, and vertex v + 1 is the chain's vertex v.
    """

    clusters: RandomCluster
    flipped: np.ndarray  # 1 for each vertex on the other side of the crossing edges from the ghost


@remembered
def edwards_sokal(chain: Pairwise) -> EdwardsSokal | None:
    """The chain's random-cluster model, if it is a ferromagnet after flipping some spins.

    A field is an edge to the ghost, which crosses if the field is negative. So each part of the
    graph may have fields of its own sign.
    """
    if (bonds := bonds_of(chain)) is None:
        return None
    n = chain.state_size
    strengths = np.append(bonds.strengths, 2 * abs(bonds.fields))
    used = strengths > 0
    if not used.any():
        return None
    to_ghost = np.column_stack([np.zeros(n, np.int32), np.arange(1, n + 1, dtype=np.int32)])
    edges = np.concatenate([chain.graph.edges + 1, to_ghost])[used]
    checked = Graph.from_edges(n + 1, *edges.T)
    graph = Graph(checked.indptr, checked.indices, checked.labels, edges)
    crossing = np.append(bonds.crossing, bonds.fields < 0)[used]
    sides = graph.sides_across(crossing) if crossing.any() else np.zeros(n + 1, np.int64)
    if sides is None:
        return None
    model = RandomCluster(graph, -np.expm1(-strengths[used]), len(chain.site_values), "systematic")
    return EdwardsSokal(model, (sides ^ sides[0]).astype(np.uint32))


class ClusterSampler(Sampler):
    """Draws the random-cluster model, which is fast at any temperature, and colors its clusters."""

    name = "clusters"
    coupling = "bounding"

    def __init__(self, model: Pairwise) -> None:
        self.model = model

    @property
    def _joint(self) -> EdwardsSokal:
        if (joint := edwards_sokal(self.model)) is None:
            raise NoScopeError(f"{self.model!r} is no ferromagnet, so it has no draws by clusters")
        return joint

    @property
    def chain(self) -> RandomCluster:  # type: ignore[override]
        return self._joint.clusters

    def draw(
        self, batch: Batch, first: int, last: int, sites: Any = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        bonds, drawn = super().draw(batch, first, last)  # any site's color may depend on every edge
        values = np.array(self.model.site_values, self.model.state_dtype)
        edges = packed(self.chain.graph.edges)
        # These words have the step numbers from 0 on, and coupling from the past used those below.
        words = batch.words(self.chain.graph.n_vertices)
        colors = np.empty(words.shape, np.uint32)
        call(color_clusters, edges, bonds, len(values), words, np.empty_like(edges), colors)
        if len(values) == 2:  # flip all clusters if need be, so that the ghost's is up
            colors ^= colors[:, :1] ^ 1 ^ self._joint.flipped
        return values[colors[:, 1:]], drawn


class SwendsenWang:
    """A step keeps some satisfied edges at random, and gives each of their clusters a new value."""

    def __init__(self, model: Pairwise) -> None:
        """Refuse a model or a scan that this dynamics does not fit."""
        if model.scan != "random":
            raise ValueError(
                f"scan={model.scan!r} would be ignored, since a step of "
                "dynamics='swendsen-wang' updates every vertex at once: leave it out"
            )
        if (bonds := bonds_of(model)) is None:
            raise ValueError(
                "with more than two values, dynamics='swendsen-wang' needs beta times each weight "
                "to be at least 0, or its clusters give another law: use dynamics='heat-bath'"
            )
        self.model = model
        self.bonds = bonds

    def step(self) -> Step:
        n = self.model.state_size
        return Step("cluster updates", n, _SITE_WORK + _EDGE_WORK * self.model.graph.n_edges / n)

    def pair_kernel(self) -> Kernel:
        model = self.model
        require_memory(f"the tables of {model!r}", 64 * model.graph.n_edges + 16 * model.state_size)
        strengths, crossing, fields = self.bonds
        p_keep = -np.expm1(-strengths)
        return Kernel(clusters(model.graph.edges, p_keep, crossing, fields, model.site_values))

    def worst_start(self) -> WorstStart:
        model = self.model
        # Unfrustrated signs go away if the spins on one side are flipped.
        if self.bonds.fields.any() or (self.bonds.crossing.any() and not edwards_sokal(model)):
            raise NoScopeError(
                "Swendsen-Wang dynamics has no coupling of all starts with fields or frustrated "
                f"signs, as in {model!r}: {_OTHER_SCOPES}"
            )
        if len(model.site_values) > MOST_IN_SET:
            raise NoScopeError(
                f"the bounding chain of Swendsen-Wang dynamics takes at most {MOST_IN_SET} values, "
                f"and {model!r} has more: {_OTHER_SCOPES}"
            )
        pair: Clusters = model.pair_kernel("identity").scheme
        scheme = ColorSets(*pair._replace(crossing=np.zeros_like(pair.crossing)))
        kernel = Kernel(scheme, replayable=False)
        return WorstStart(kernel, *model._constant_states(), "the bounding chain of clusters")

    def advice(self, scope: str) -> str:
        if scope == "worst":
            return f"It stalls near half the critical beta even in a fast chain: {_OTHER_SCOPES}."
        return (
            "On a large graph pairs stall at and just below the critical beta even in a fast "
            "chain, but mixing_time and lower_bound need no meeting."
        )

    def step_matrix(self, states: np.ndarray) -> np.ndarray:
        """The probability of each step from x to y, among all `states`.

        A set B of kept edges must be satisfied in both. Given B, y has the probability F(y) / Z(B),
        where F is the fields' weight and Z(B) is its sum over the states that satisfy B. So two
        sums over subsets give the whole matrix, and no clusters are needed.
        """
        edges = self.model.graph.edges
        bonds = self.bonds
        if max(2 ** len(edges), len(states) ** 2) > _MOST_ENTRIES:
            raise TooLargeError(
                "no exact answer: Swendsen-Wang dynamics is computed for at most "
                f"{int(math.log2(_MOST_ENTRIES))} edges and {math.isqrt(_MOST_ENTRIES):,} states; "
                "use a smaller case, or call engine.meeting_times"
            )
        if abs(bonds.fields).sum() > _WIDEST_FIELD:
            raise TooLargeError(
                "no exact answer: the fields are so strong that the weights of states underflow; "
                "use weaker ones, or simulate with engine.meeting_times"
            )
        differing = states[:, edges[:, 0]] != states[:, edges[:, 1]]
        satisfied = (differing == bonds.crossing) @ (1 << np.arange(len(edges)))  # a bit an edge
        weights = np.exp(np.where(states > 0, 1, -1) @ bonds.fields)
        sums = np.bincount(satisfied, weights, 1 << len(edges))
        for e in range(len(edges)):
            without, within = sums.reshape(-1, 2, 1 << e).swapaxes(0, 1)
            without += within

        # For each set S: the mean of 1 / Z(B) when B is what the coins keep of S, and the
        # probability that they keep none of it.
        means = np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)
        dropped = np.ones(1)
        for e, strength in enumerate(bonds.strengths):
            without, within = means.reshape(-1, 2, 1 << e).swapaxes(0, 1)
            within *= -np.expm1(-strength)
            within += np.exp(-strength) * without
            dropped = np.append(dropped, np.exp(-strength) * dropped)
        ours = satisfied[:, None]
        return means[ours & satisfied] * weights * dropped[ours & ~satisfied]

    def contrasts(self, state: np.ndarray) -> list[np.ndarray]:
        """An ordered or a random state, whichever is further from `state` in energy."""
        model = self.model
        candidates = np.concatenate([model._ordered_state(), model._random(pilot_run())])
        energies = model._energies(np.concatenate([state, candidates]))[:, 0]
        return [candidates[abs(energies[1:] - energies[0]).argmax()][None]]
