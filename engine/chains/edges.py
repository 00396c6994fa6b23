"""What the chains whose sites are the edges of a graph have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.sites import SiteChain, labelled_edges
from engine.chains.starts import is_keyed, vector_state


class EdgeChain(SiteChain):
    """A chain on sets of edges. Users name an edge by its two ends, in either order."""

    site_name = "edge"

    def _set_graph(self, graph: Any, scan: str) -> None:
        super()._set_graph(graph, scan)
        if not self.graph.n_edges:
            raise ValueError("the graph has no edges, so the chain has no moves: add an edge")

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.graph.n_edges

    def _at_sites(self, by_vertex: np.ndarray) -> np.ndarray:
        return by_vertex[self.graph.edges].sum(axis=1)

    @remembered
    def _edge_indices(self) -> dict[frozenset[Any], int]:
        return {frozenset(edge): i for i, edge in enumerate(labelled_edges(self.graph))}

    def _edge_index(self, name: str, edge: Any) -> int:
        try:
            return self._edge_indices()[frozenset(() if isinstance(edge, str) else edge)]
        except (KeyError, TypeError):
            raise ValueError(
                f"{name} holds {edge!r}, which is not an edge: pass pairs of neighbors"
            ) from None

    def _edge_labels(self, name: str, value: Any) -> Sequence[Any]:
        """The label of each edge in an argument: its key in a dict or a Series, or its index."""
        if not is_keyed(value):
            return range(self.state_size)
        labels = labelled_edges(self.graph)
        for edge, _ in value.items():
            labels[self._edge_index(name, edge)] = edge
        return labels

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        has_keys = is_keyed(value) and len(value) > 0
        if not has_keys and np.iterable(value):
            value = list(value)
            if all(map(np.iterable, value)):
                chosen = [self._edge_index(name, edge) for edge in value]
                value = np.zeros(self.state_size, np.int64)
                value[chosen] = 1
        what = "0 or 1 (or pass a list of edges)"
        return vector_state(name, value, self._edge_labels(name, value), self.site_values, what)
