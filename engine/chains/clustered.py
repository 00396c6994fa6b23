"""Ferromagnets through their clusters: exact draws, and Swendsen-Wang dynamics."""

from collections.abc import Callable
from typing import Self

import numpy as np

from engine._kernels.chains.clusters import Clusters, clusters
from engine._kernels.chains.color_sets import MOST_IN_SET, ColorSets
from engine._kernels.chains.forests import packed
from engine.chains import swendsen_wang
from engine.chains.base import remembered
from engine.chains.ferromagnets import Bonds, bonds_of, through_clusters
from engine.chains.pairwise import Pairwise
from engine.chains.protocols import Detour, HasDetour, Pairing, WorstStart
from engine.runtime.batch import pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.memory import require_memory

_SITE_WORK, _EDGE_WORK = 10, 4  # of a step of two copies
_OTHER_SCOPES = "pass x0, for a bound from that start"


class Clustered(Pairwise, HasDetour):
    """A pairwise model that may be a ferromagnet, and may move by whole clusters."""

    @remembered
    def _bonds(self) -> Bonds | None:
        return bonds_of(self)

    @remembered
    def detour(self) -> Detour | None:
        bonds = self._bonds()
        return None if bonds is None else through_clusters(self, bonds)

    def sampler(self) -> Self:
        return self._with_settings(scan="systematic", dynamics="heat-bath")

    # The rest is Swendsen-Wang dynamics.

    @property
    def _by_clusters(self) -> bool:
        return self.dynamics == "swendsen-wang"

    def _set_dynamics(self, dynamics: str, offered: tuple[str, ...]) -> None:
        super()._set_dynamics(dynamics, offered)
        if self._by_clusters and self.scan != "random":
            raise ValueError(
                f"scan={self.scan!r} would be ignored, since a step of dynamics='swendsen-wang' "
                "updates every vertex at once: leave it out"
            )
        if self._by_clusters:
            self._required_bonds()

    def _required_bonds(self) -> Bonds:
        if (bonds := self._bonds()) is None:
            raise ValueError(
                "with more than two values, dynamics='swendsen-wang' needs beta times each weight "
                "to be at least 0, or its clusters give another law: use dynamics='heat-bath'"
            )
        return bonds

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "cluster updates" if self._by_clusters else super().unit

    @property
    def updates_per_step(self) -> int:  # type: ignore[override]
        return self.state_size if self._by_clusters else super().updates_per_step

    @property
    def update_work(self) -> float:  # type: ignore[override]
        if not self._by_clusters:
            return super().update_work
        return _SITE_WORK + _EDGE_WORK * self.graph.n_edges / self.state_size

    @remembered
    def _scheme(self) -> Clusters:
        require_memory(f"the tables of {self!r}", 64 * self.graph.n_edges + 16 * self.state_size)
        strengths, crossing, fields = self._required_bonds()
        return clusters(self.graph.edges, -np.expm1(-strengths), crossing, fields, self.site_values)

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        return Kernel(self._scheme()) if self._by_clusters else super().pair_kernel(coupling)

    def _worst_start(self, name: str) -> WorstStart:
        if not self._by_clusters:
            return super()._worst_start(name)
        bonds = self._required_bonds()
        # Unfrustrated signs go away if the spins on one side are read upside down.
        if bonds.fields.any() or (bonds.crossing.any() and self.detour() is None):
            raise NoScopeError(
                "Swendsen-Wang dynamics has no coupling of all starts with fields or frustrated "
                f"signs, as in {self!r}: {_OTHER_SCOPES}"
            )
        if len(self.site_values) > MOST_IN_SET:
            raise NoScopeError(
                f"the bounding chain of Swendsen-Wang dynamics takes at most {MOST_IN_SET} values, "
                f"and {self!r} has more: {_OTHER_SCOPES}"
            )
        least, greatest = (
            np.full((1, self.state_size), self.site_values[end], self.state_dtype)
            for end in (0, -1)
        )
        scheme = self._scheme()._replace(crossing=np.zeros_like(self._scheme().crossing))
        kernel = Kernel(ColorSets(*scheme), replayable=False)
        return WorstStart(kernel, least, greatest, "the bounding chain of clusters")

    def coupling_advice(self, scope: str) -> str:
        if not self._by_clusters:
            return ""
        if scope == "worst":
            return f"It stalls near half the critical beta even in a fast chain: {_OTHER_SCOPES}."
        return (
            "On a large graph pairs stall at and just below the critical beta even in a fast "
            "chain, but mixing_time and lower_bound need no meeting."
        )

    def pairing(self, coupling: str) -> Pairing | None:
        return None if self._by_clusters else super().pairing(coupling)

    def step_matrix(self, states: np.ndarray) -> np.ndarray | None:
        if not self._by_clusters:
            return None
        return swendsen_wang.matrix(self.graph.edges, self._required_bonds(), states)

    @property
    def statistic_name(self) -> str:  # type: ignore[override]
        return "the energy and the magnetization" if self._by_clusters else super().statistic_name

    def statistic(self, origin: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if not self._by_clusters:
            return super().statistic(origin)
        return self._order().measures

    @remembered
    def _order(self) -> swendsen_wang.Order:
        edges = packed(self.graph.edges)
        return swendsen_wang.Order(
            edges, self._required_bonds(), self.extremes()[0], self.site_values
        )

    def contrast(self, state: np.ndarray) -> np.ndarray | None:
        if not self._by_clusters:
            return None
        rivals = np.concatenate([self._order().origin, self._random(pilot_run())])
        energies = self._order().measures(np.concatenate([state, rivals]))[:, 0]
        return rivals[abs(energies[1:] - energies[0]).argmax()][None]
