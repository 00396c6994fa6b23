"""The model of a user's chain, or of a shuffle: the states that it can reach from its starts."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from engine._kernels.chains.custom.branches import UnlistedError
from engine.chains.custom.branches import MOST_STATES
from engine.chains.custom.fitted import FittedChain
from engine.chains.starts import RANDOM
from engine.data.matrices import ROUNDOFF, Sparse
from engine.exact.model import LEAST, Model
from engine.support.errors import too_large
from engine.support.progress import shown_as

_PLAIN_SUM = 4  # terms that are added in floats; longer sums use math.fsum


class _Reached(NamedTuple):
    states: np.ndarray  # in ascending order
    P: Sparse
    roundings: int  # in an entry of P, at most


class ReachedModel(Model):
    """A `CustomChain` whose step draws only `integers` or `choice`."""

    chain: FittedChain
    is_implicit = True

    def __init__(self, chain: FittedChain) -> None:
        super().__init__(chain)
        with self._refusing():
            self._branches = chain.branches()
            starts = tuple((name, x.tobytes()) for name, x in self._branches.known.items())
            self._found, origins = chain.remember(("reached", starts), self._search)
        found = self._found
        # Other starts may reach other states, so cached results are keyed by the set of states.
        self.remember = lambda key, compute: chain.remember((id(found), key), compute)
        self.labels = tuple(map(chain.label, found.states))
        self.updates = 1 + found.roundings // 8
        self.coverage = f"the {len(found.states):,} states reached from {', '.join(origins)}"

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except UnlistedError as error:
            raise too_large(f"the states of {self.chain!r} cannot be listed: {error}") from None

    @shown_as("following branches")
    def _search(self) -> tuple[_Reached, list[str]]:
        """The reached states with their matrix, cached by the states, and the starts' names."""
        self._branches.require_few_states()
        listing = self._branches.listing()
        states, ranks = np.unique(listing.states, axis=0, return_inverse=True)
        ranks = ranks.ravel()
        n = len(states)
        entries, probabilities = _summed(
            ranks[listing.sources] * n + ranks[listing.targets], listing.probabilities
        )
        P = sparse.csr_array((np.maximum(probabilities, LEAST), np.divmod(entries, n)), (n, n))
        found = _Reached(states, P, listing.roundings + _PLAIN_SUM)
        return self.chain.remember(states.tobytes(), lambda: found), list(self._branches.origins)

    def _list_states(self, limit: int) -> np.ndarray:
        return self._found.states

    def transitions(self) -> Sparse:
        return self._found.P

    def indices(self, rows: np.ndarray) -> np.ndarray:
        indices = {label: i for i, label in enumerate(self.labels or ())}
        return np.array([indices[self.chain.label(row)] for row in rows])

    def start_law(self, name: str, value: Any) -> np.ndarray:
        if value is not RANDOM:
            return super().start_law(name, value)
        self.chain.read_start(name, value)
        if "initial" in self._branches.program.functions:
            with self._refusing():
                rows, probabilities = self._branches.law_of("initial")
        else:
            rows, probabilities = np.concatenate(self.chain.extremes()), np.full(2, 0.5)
        totals = _summed(self.indices(rows), probabilities)
        return np.bincount(*totals, minlength=len(self._found.states))


class DeckModel(ReachedModel):
    """A `Shuffle`, which reaches every deck from the sorted one."""

    start_law = Model.start_law

    def __init__(self, chain: Any) -> None:
        if np.log(np.arange(1, chain.n + 1)).sum() > np.log(MOST_STATES):
            raise too_large(f"{chain!r} has too many states (the limit is {MOST_STATES:,})")
        super().__init__(chain)
        self.coverage = ""

    def law_and_error(self) -> tuple[np.ndarray, float]:
        return self._random_law("x0", len(self.states())), ROUNDOFF

    def _start_or_worst(self, x0: Any) -> np.ndarray:
        return self.start_law("x0", self.state(0) if x0 is None else x0)  # all starts are alike


def _summed(keys: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and the total probability of each."""
    order = np.argsort(keys, kind="stable")
    probabilities = probabilities[order]
    distinct, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
    totals = np.add.reduceat(probabilities, first)
    for i in np.flatnonzero(counts > _PLAIN_SUM).tolist():
        totals[i] = math.fsum(probabilities[first[i] : first[i] + counts[i]].tolist())
    return distinct, totals
