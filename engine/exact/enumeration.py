"""The model of a chain that lists its states, and its moves at each site."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from engine.chains.base import remembered
from engine.chains.protocols import Enumerable
from engine.data.ergodicity import recurrent_states
from engine.data.matrices import ROUNDOFF, Sparse
from engine.exact import pairs
from engine.exact.model import LEAST, Model
from engine.runtime.budget import PILOT_WORK
from engine.support.errors import too_large
from engine.support.progress import shown_as

_NUMBER_WORK = 10  # for each number in the state that a move leads to


class EnumeratedModel(Model):
    """An `Enumerable` chain, whose matrix is built from its updates of single sites."""

    chain: Enumerable
    is_implicit = True

    def __init__(self, chain: Enumerable) -> None:
        super().__init__(chain)
        # The work of making one move at every site, from one state. A site has two moves or more.
        self._move_work = _NUMBER_WORK * chain.state_size**2
        self.max_states = min(self.max_states, int(PILOT_WORK) // (2 * self._move_work))
        self.updates = chain.updates_per_step

    def _list_states(self, limit: int) -> np.ndarray | None:
        return self.chain.list_states(limit)

    def indices(self, rows: np.ndarray) -> np.ndarray:
        weights, keys, order = self._hashes()
        return order[np.searchsorted(keys, rows.astype(np.uint64) @ weights)]

    @remembered
    def _hashes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Hash weights that tell all states apart, the sorted hashes, and their states."""
        rng = np.random.default_rng(0)
        rows = self.states().astype(np.uint64)
        while True:
            weights = rng.integers(1 << 64, size=self.chain.state_size, dtype=np.uint64)
            keys, order = np.unique(rows @ weights, return_index=True)
            if len(keys) == len(rows):
                return weights, keys, order

    def _site_moves(self) -> Iterator[pairs.MoveTable]:
        """The moves at each site, from every state. A move that is not allowed stays put."""
        rows = self.states()
        max_moves = PILOT_WORK // (len(rows) * self._move_work)
        too_many = too_large(f"the {len(rows):,} states of {self.chain!r} have too many moves")
        if len(self.chain.site_values) > max_moves:  # there is a move for each value, at least
            raise too_many
        for v in range(self.chain.state_size):
            targets, probabilities = [], []
            for moved, probability in self.chain.moves(rows, v):
                targets.append(self.indices(moved))
                probabilities.append(np.broadcast_to(probability, len(rows)))
                if len(targets) > max_moves:
                    raise too_many
            yield np.stack(targets, axis=1), np.stack(probabilities, axis=1)

    @remembered
    @shown_as("listing moves")
    def transitions(self) -> Sparse:
        n = len(self.states())
        if (whole := self.chain.step_matrix(self.states())) is not None:
            return csr_array(np.maximum(whole, LEAST))
        updates = (pairs.from_moves(to, np.maximum(p, LEAST)) for to, p in self._site_moves())
        P = next(updates)
        if self.chain.scan == "random":
            P = sum(updates, P)
            P.data = np.maximum(P.data / self.chain.state_size, LEAST)
            return P
        for update in updates:
            if min(np.diff(update.indptr)[P.indices].sum(), n * n) > pairs.MAX_ENTRIES:
                raise too_large(
                    f"a sweep over the {n:,} states of {self.chain!r} has too many outcomes"
                )
            if P.data.min() * update.data.min() > 0:
                P = P @ update
            else:  # some products underflow, so the possible moves are found from the signs
                P = (P @ update).maximum((P.sign() @ update.sign()).sign() * LEAST)
        P.sort_indices()
        return P

    @remembered
    def law_and_error(self) -> tuple[np.ndarray, float]:
        recurrent_states(self.transitions())  # refuses several closed classes
        logs = self.chain.log_weights(self.states())
        weights = np.exp(logs - logs.max())
        largest = float(np.abs(logs[weights > 0]).max())
        if ROUNDOFF * largest > 1e-10:
            raise too_large("the weights are so extreme that rounding would change the law")
        return weights / weights.sum(), ROUNDOFF * (32 + 16 * largest)

    def _random_law(self, name: str, n: int) -> np.ndarray:
        raise too_large(f"the law of {name}=engine.RANDOM is not known for {self.chain!r}")

    def is_reversible(self) -> bool:
        recurrent_states(self.transitions())  # refuses several closed classes
        # The update of a random site balances the Gibbs weights, even if some entries underflow.
        return self.chain.scan == "random" or super().is_reversible()

    @shown_as("listing joint moves")
    def _pair_stages(self, coupling: str) -> list[Sparse]:
        pairing = self.chain.pairing(coupling)
        if pairing is None:
            return super()._pair_stages(coupling)
        rows = self.states()
        if pairing.exchanges:
            pairs.require_few(len(rows) ** 2 * self.chain.state_size * len(self.chain.site_values))
            targets, probabilities = map(np.hstack, zip(*self._site_moves(), strict=True))
            moves = targets, probabilities / self.chain.state_size
            return [pairs.exchanged(moves, pairing.exchanges(rows))]
        stages = []
        for v, moves in enumerate(self._site_moves()):
            pairs.require_few(moves[0].size ** 2 * (self.chain.state_size // 4 + 1))
            order = None
            if pairing.partners:
                order = np.array([pairing.partners(x, y, v) for x in rows for y in rows])
            stages.append(pairs.coupled(pairing.law, moves, moves, rows[:, v], order))
        return [sum(stages[1:], stages[0]) / len(stages)] if self.chain.scan == "random" else stages
