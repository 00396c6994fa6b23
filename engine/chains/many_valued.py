"""A pairwise model on the values 0 to q - 1: its feasible states, starts and kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine._kernels.chains.color_sets import MOST_IN_SET
from engine._kernels.chains.gumbel.costs import rounded_costs
from engine._kernels.chains.gumbel.rule import gumbel_max
from engine._kernels.chains.gumbel.swept import swept_gumbel_max
from engine._kernels.sites.lanes import Sweeps
from engine._kernels.sites.serial import site_scan
from engine.chains import constraints
from engine.chains.base import remembered
from engine.chains.ising import Ising
from engine.chains.pairwise import Pairwise, Terms
from engine.chains.protocols import WorstStart
from engine.chains.starts import vector_state
from engine.runtime.batch import Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError

MOST_VALUES = 256
_COLD = 30.0  # a term this large nearly always decides an update
_QUENCH_SWEEPS = 4
_EXACT_WORK = 40  # for each value, of an update that is decided in full precision


class ManyValued(Pairwise):
    """What `Potts` and `SpinSystem` share. All of it follows from `q` and `terms()`."""

    q: int

    @property
    def site_values(self) -> range:  # type: ignore[override]
        return range(self.q)

    # Feasible states

    @remembered
    def _constraints(self) -> constraints.Constraints:
        return constraints.constraints(self.graph, self.terms())

    def _allowed_values(self) -> np.ndarray:
        return self._constraints().allowed

    @remembered
    def _destination(self) -> np.ndarray | None:
        return constraints.common_destination(self._constraints())

    @remembered
    def _search_result(self) -> np.ndarray | bool:
        if (destination := self._destination()) is not None:
            return destination
        return constraints.Backtracking(self._constraints()).solve()

    def _require_states(self) -> None:
        if self._search_result() is False:
            empty = np.flatnonzero(~self._constraints().allowed.any(axis=1))
            cause = f" (vertex {self.graph.labels[empty[0]]!r} has no value)" if len(empty) else ""
            raise ValueError(
                f"the model has no feasible state: its zeros give every state the weight 0{cause}. "
                "Make some of them positive"
            )

    def feasible_state(self) -> np.ndarray:
        """Return a state of positive weight, which is the same at every call.

        Raises
        ------
        ValueError
            If a bounded search found none, and could not show that there is none.
        """
        self._require_states()
        if isinstance(state := self._search_result(), bool):
            raise NoScopeError(
                f"a bounded search found no feasible state of {self!r}, and there may be none. "
                "If you know one, pass it as x0, with y0 or a number of steps"
            )
        return state.astype(self.state_dtype)

    @remembered
    def _converges(self) -> bool:
        return self._destination() is not None or constraints.has_room(self._constraints())

    def require_convergence(self) -> None:
        if not self._converges():
            raise ValueError(
                "with these zeros in edge_weights the chain may be reducible, and runs that stay "
                "in one class of states would look mixed to an estimate: make the zeros positive, "
                "or ask for a bound with no lag"
            )

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        labels = self.graph.labels
        state = vector_state(name, value, labels, self.site_values, f"from 0 to {self.q - 1}")
        sites, pairs, kinds, _ = self.terms()
        first, second = self.graph.edges.T
        if (forbidden := np.isinf(sites[np.arange(len(state)), state])).any():
            v = forbidden.argmax()
            fault = f"the value {state[v]} at vertex {labels[v]!r} has the weight 0"
        elif ends := self._first_edge(np.isinf(pairs[kinds, state[first], state[second]])):
            fault = f"the values of {ends} have the weight 0"
        else:
            return state
        raise ValueError(
            f"{name} is not feasible: {fault}. Pass a state of positive weight, such as "
            "chain.feasible_state(), or engine.RANDOM"
        )

    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        found = self._constraints()
        allows = np.full(len(states), found.allowed[v, value])
        for arc in np.flatnonzero((found.tails == v) & (found.heads < states.shape[1])):
            allows &= found.fits[found.kinds[arc], value, states[:, found.heads[arc]]]
        return allows

    # Starts

    def _random(self, batch: Batch) -> np.ndarray:
        found = self._constraints()
        if found.hard:
            return self._sweeps().advance(batch, self.feasible_state()[None], 0, 1)
        places = batch.words(self.state_size) % found.allowed.sum(axis=1, dtype=np.uint64)
        values = np.argsort(~found.allowed, axis=1, kind="stable").astype(self.state_dtype)
        return values[np.arange(self.state_size), places]

    def _favoring(self, scores: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """A feasible state in which each site takes its value of highest score, if it can."""
        found = self._constraints()
        if not found.hard:
            best = np.where(found.allowed, scores, -np.inf).argmax(axis=1)
            return best.astype(self.state_dtype)[None]
        terms = self.terms()
        zeros = np.where(np.isfinite(terms.pairs), 0, -np.inf)
        start = self.feasible_state()[None] if start is None else start
        return self._quenched(terms._replace(sites=_COLD * scores, pairs=zeros), start)

    def _quenched(self, terms: Terms, start: np.ndarray) -> np.ndarray:
        """The state after a few sweeps under other terms, which must have the same zeros."""
        kernel = self._sweeps()._gumbel_max(terms, bounding=False)
        return pilot_run().evolve(kernel, start, start, 0, _QUENCH_SWEEPS)[0]

    def opposite(self, state: np.ndarray) -> np.ndarray:
        # At each site the next value has the highest score, and the present one the lowest.
        return self._favoring((state.T.astype(np.intp) - np.arange(self.q)) % self.q, state)

    @remembered
    def extremes(self) -> Sequence[np.ndarray]:
        if (spins := self.as_spins()) is not None:
            ising = Ising(self.graph.with_weights(spins.couplings), 1.0, spins.fields)
            return [(state > 0).astype(self.state_dtype) for state in ising.extremes()]
        sites, pairs, kinds, strengths = self.terms()
        # A constant state is slow to leave if the sites' terms disfavor it and the edges' favor it.
        site_totals = np.maximum(sites - sites.max(axis=1, keepdims=True), -_COLD).sum(axis=0)
        finite = np.maximum(pairs, pairs[np.isfinite(pairs)].min(initial=0) - _COLD)
        summed = np.tensordot(np.bincount(kinds, strengths, len(pairs)), finite, 1)
        order = np.argsort(site_totals, kind="stable")
        kept = order[summed.diagonal()[order].argmax()]
        values = dict.fromkeys([kept, order[0], order[-1], order[1]])
        states = [self._favoring(np.arange(self.q) == value) for value in list(values)[:3]]
        gains = finite - finite.diagonal(axis1=1, axis2=2)[:, :, None]
        upward = gains.max(axis=(1, 2))[kinds] * strengths
        downward = gains.min(axis=(1, 2))[kinds] * strengths
        if (np.maximum(upward, downward) > 0).any():  # some edges favor unequal ends
            ground = self._ground_state(summed + summed.T, states[0])
            states = [ground, self.opposite(ground), *states[:2]]
        return states

    def _ground_state(self, summed: np.ndarray, start: np.ndarray) -> np.ndarray:
        """A state whose edges have a large weight. `summed` has the edges' terms added up."""
        if (sides := self.graph.sides) is not None:
            best = np.array(divmod(summed.argmax(), self.q))
            start = self._favoring(np.arange(self.q) == best[sides][:, None])
        sites, pairs, kinds, strengths = self.terms()
        cold = strengths / abs(strengths).max() * _COLD
        return self._quenched(Terms(np.zeros_like(sites), pairs, kinds, cold), start)

    # Running

    def _site_kernel(self, *, bounding: bool) -> Kernel:
        if self.as_spins() is not None:
            return super()._site_kernel(bounding=bounding)
        return self._gumbel_max(self.terms(), bounding=bounding)

    def _gumbel_max(self, terms: Terms, *, bounding: bool) -> Kernel:
        """Heat-bath by the Gumbel-max trick with shared noise, for terms with the model's zeros."""
        costs = self._costs(terms)
        rounded = rounded_costs(costs)
        n = self.state_size
        systematic = self.scan == "systematic"
        degree = 2 * self.graph.n_edges / n
        if systematic and (swept := swept_gumbel_max(costs, rounded, bounding)) is not None:
            scheme: Any = Sweeps(swept, n)
            work = self.q * (1 + degree * swept.height / 16)
        else:
            scheme = site_scan(gumbel_max(costs, rounded, bounding), n, systematic=systematic)
            work = 4 + self.q + degree * (1 + self.q / 16)
        # If the neighbors' sets can forbid every value, the rounded costs decide few updates.
        if bounding and self._destination() is None:
            work += self.q * (_EXACT_WORK + degree * self.q)
        return Kernel(scheme, update_work=work)

    def _site_bounds(self) -> WorstStart:
        if self.as_spins() is not None:
            return super()._site_bounds()
        if self.q > MOST_IN_SET:
            raise NoScopeError(
                f"the bounding chain of heat-bath updates takes at most {MOST_IN_SET} values, and "
                f"q={self.q}: pass x0, with y0 for a pair, lag='auto' for an estimate, or steps= "
                "for approximate draws"
            )
        self.feasible_state()  # refuses a model with no states, whose sets could still coalesce
        allowed = self._constraints().allowed
        least = allowed.argmax(axis=1).astype(self.state_dtype)[None]
        greatest = (self.q - 1 - allowed[:, ::-1].argmax(axis=1)).astype(self.state_dtype)[None]
        kernel = self._site_kernel(bounding=True)
        return WorstStart(kernel, least, greatest, "the bounding chain")
