"""Ferromagnets as random-cluster models, by the coupling of Edwards and Sokal."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from engine._kernels.chains.forests import color_clusters, packed
from engine._kernels.jit import compiled
from engine.chains.base import remembered
from engine.chains.from_the_past import Sampler
from engine.chains.random_cluster import RandomCluster
from engine.data.graphs import Graph
from engine.runtime.batch import Batch
from engine.support.errors import NoScopeError

if TYPE_CHECKING:
    from engine.chains.pairwise import Pairwise

_ROUNDING = 2.0**-48  # a smaller field is only rounding error, from a table with equal entries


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
    """A ferromagnet's random-cluster model, and what turns its draws into the ferromagnet's.

    Vertex 0 is the ghost, which stands for the fields, and vertex v + 1 is the chain's vertex v.
    """

    clusters: RandomCluster
    edges: np.ndarray
    flipped: np.ndarray  # 1 for each vertex on the other side of the crossing edges from the ghost
    values: np.ndarray

    def color(self, batch: Batch, bonds: np.ndarray) -> np.ndarray:
        # These words have the step numbers from 0 on, and coupling from the past used those below.
        words = batch.words(len(self.flipped))
        colors = np.empty(words.shape, np.uint32)
        args = self.edges, bonds, len(self.values), words, np.empty_like(self.edges), colors
        compiled(color_clusters, *args)(*args)
        if len(self.values) == 2:  # flip all clusters if need be, so that the ghost's is up
            colors ^= colors[:, :1] ^ 1 ^ self.flipped
        return self.values[colors[:, 1:]]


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
    values = np.array(chain.site_values, chain.state_dtype)
    model = RandomCluster(graph, -np.expm1(-strengths[used]), len(values), "systematic")
    return EdwardsSokal(model, packed(edges), (sides ^ sides[0]).astype(np.uint32), values)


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
        return self._joint.color(batch, bonds), drawn
