"""Swendsen-Wang dynamics, which recolors whole clusters."""

import math
from typing import cast

import numpy as np

from engine._kernels.chains.clusters import Clusters, clusters
from engine._kernels.chains.color_sets import MOST_IN_SET, ColorSets
from engine.chains.dynamics import Dynamics
from engine.chains.ferromagnets import Bonds, bonds_of, edwards_sokal
from engine.chains.protocols import WorstStart
from engine.chains.sites import Step
from engine.runtime.batch import pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError, TooLargeError
from engine.support.memory import require_memory

_SITE_WORK, _EDGE_WORK = 10, 4  # of a step of two copies
_MOST_ENTRIES = 2200**2  # of a table over the pairs of states, or over the sets of edges
_WIDEST_FIELD = 300.0  # in sum; the weights of states then stay far from underflow
_OTHER_SCOPES = "pass x0, for a bound from that start"


class SwendsenWang(Dynamics):
    """A step keeps some satisfied edges at random, and gives each of their clusters a new value."""

    def require_valid(self) -> None:
        """Refuse a model or a scan that this dynamics does not fit."""
        if self.model.scan != "random":
            raise ValueError(
                f"scan={self.model.scan!r} would be ignored, since a step of "
                "dynamics='swendsen-wang' updates every vertex at once: leave it out"
            )
        if bonds_of(self.model) is None:
            raise ValueError(
                "with more than two values, dynamics='swendsen-wang' needs beta times each weight "
                "to be at least 0, or its clusters give another law: use dynamics='heat-bath'"
            )

    @property
    def bonds(self) -> Bonds:
        return cast(Bonds, bonds_of(self.model))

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
        (energy,) = model._weight_statistics()
        candidates = np.concatenate([model._ordered_state(), model._random(pilot_run())])
        energies = energy(np.concatenate([state, candidates]))[:, 0]
        return [candidates[abs(energies[1:] - energies[0]).argmax()][None]]
