"""Exact colorings with few colors, by summing out a forest (docs/proofs/forest-colorings.md)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from engine._kernels.chains.colorings import forest
from engine._kernels.jit import call, constant
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import WorstStart
from engine.data.graphs import Graph
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError

if TYPE_CHECKING:
    from engine.chains.colorings import Colorings

_SEARCH_SWEEPS = 1000  # for a large independent set
_LARGEST_TREE = 8  # an update goes through whole trees, some of them many times
_MESSAGE_WORK = 10  # for each pair of colors
_MOST_WORK = 1e5  # of an update; at that, a draw on 1,000 vertices takes seconds


class ForestSampler(Sampler):
    """Runs heat-bath outside a forest of small trees, and then colors the forest."""

    chain: Colorings
    head_start = 2000  # its sweeps cost far more than the usual sampler's
    patience = 128

    def __init__(self, sweeps: Colorings) -> None:
        super().__init__(sweeps, "forest")

    @property
    def worst_start(self) -> WorstStart:
        chain = self.chain
        if not chain.graph.max_degree + 2 <= chain.q <= forest.MOST_COLORS:
            raise NoScopeError(
                f"summing out a forest of {chain!r} needs at least two more colors than the "
                f"largest degree, and at most {forest.MOST_COLORS}"
            )
        kernel = chain.remember("forest", lambda: kernel_of(chain.graph, chain.q, _visible(chain)))
        if chain.work(1, kernel) > _MOST_WORK * chain.state_size:
            raise NoScopeError(f"{chain!r} has too many short cycles to sum out a forest")
        return WorstStart(kernel, *chain._constant_states(), "summing out a forest")


def _visible(chain: Colorings) -> np.ndarray:
    """Mark a large independent set, and then vertices that leave only small trees unmarked.

    They depend on the graph alone. Saved results rely on that, as on a scheme's streams.
    """
    graph = chain.graph
    if graph.sides is not None:
        return graph.sides == 0
    visible = chain._greedy()[0] == 0
    for sweep in range(_SEARCH_SWEEPS):
        call(forest.exchange, graph.indptr, graph.indices, visible, sweep)
    trees: dict[int, set[int]] = {}  # of each vertex that has joined the forest
    for u in np.flatnonzero(~visible).tolist():
        parts = [trees[w] for w in chain._near(u).tolist() if w in trees]
        joined = {u}.union(*parts)
        closes_cycle = len(joined) <= sum(map(len, parts))
        if closes_cycle or len(joined) > _LARGEST_TREE:
            visible[u] = True
        else:
            trees.update(dict.fromkeys(joined, joined))
    return visible


def kernel_of(graph: Graph, q: int, visible: np.ndarray) -> Kernel:
    """The kernel that sums out the vertices that are not `visible`. They must induce a forest."""
    adjacency = graph.adjacency()
    _, trees = sparse.csgraph.connected_components(adjacency[~visible][:, ~visible])
    sizes = np.bincount(trees, minlength=1)
    # A vertex with several neighbors in one tree goes through it for each of them and each ban.
    in_tree = sparse.eye_array(len(sizes), format="csr")[trees]
    touching = adjacency[visible][:, ~visible] @ in_tree
    passes = np.where(touching.data > 1, touching.data * q * (q - 1), 1)
    work = _MESSAGE_WORK * q * q * (1 + passes @ sizes[touching.indices] / graph.n_vertices)
    width = constant(max(1 << (q - 1).bit_length(), forest.MOST_COLORS // 2))
    scheme = forest.Forest(graph.indptr, graph.indices, visible, int(sizes.max()), q, width)
    return Kernel(scheme, cpu_only=True, update_work=float(work))
