"""Exact answers from a chain's transition matrix, by sparse steps, slow modes or dense squaring."""

import contextlib
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import remembered
from engine.chains.finite import FiniteChain
from engine.data import ergodicity, stationary_law
from engine.data.balance import detailed_balance
from engine.data.matrices import MAX_DENSE, MAX_INDEX, ROUNDOFF, Labels, Sparse
from engine.exact import modes, pairs, powers, spectrum, stepping
from engine.exact.rounding import Crossing, Problem
from engine.support.errors import TooLargeError, too_large

LEAST = 5e-324  # a probability that underflows is raised to this, so that its move stays possible
_SMALL = 256  # states
_DENSE_ADVANTAGE = 32  # a dense product costs about as much as n^3 / 32 sparse multiplications


class Model(ABC):
    """A subclass lists the states and transitions, and overrides what it can answer faster."""

    max_states = 1 << 17
    updates = 1  # the number of probabilities that are multiplied to give one entry of the matrix
    is_implicit = False  # the matrix must be built, and simulation does well, so limits are lower
    labels: Labels | None = None  # of the states, for messages
    coverage = ""  # which states are listed, if the chain may have others

    def __init__(self, chain: Any) -> None:
        self.chain = chain
        self.remember = chain.remember  # so that `remembered` keeps results with the chain

    @abstractmethod
    def _list_states(self, limit: int) -> np.ndarray | None:
        """Every state; or None, if there are more than `limit` and listing them would be costly."""

    @abstractmethod
    def indices(self, rows: np.ndarray) -> np.ndarray:
        """The index of each of `rows` among the states."""

    @abstractmethod
    def transitions(self) -> Sparse:
        """The transition matrix of one step."""

    def _pair_stages(self, coupling: str) -> list[Sparse]:
        """The matrices on pairs that make one coupled step when they are applied in order."""
        raise too_large(f"the joint law of coupling={coupling!r} is not known")

    @remembered
    def states(self, limit: int | None = None) -> np.ndarray:
        """All states as kernels hold them, one a row, unless there are more than `limit`."""
        limit = min(limit or self.max_states, self.max_states)
        rows = self._list_states(limit)
        if rows is None or len(rows) > limit:
            raise too_large(
                f"{self.chain!r} has too many states (the limit for this call is {limit:,})"
            )
        return rows

    @property
    def is_small(self) -> bool:
        """Whether a curve of exact distances takes about a second at most."""
        with contextlib.suppress(TooLargeError):
            return len(self.states(_SMALL)) > 0
        return False

    def as_finite(self) -> FiniteChain:
        return FiniteChain(self.transitions(), [self.chain.label(row) for row in self.states()])

    @remembered
    def law_and_error(self) -> tuple[np.ndarray, float]:
        """The stationary law, and a bound on its L1 error."""
        return stationary_law.law_and_error(self.transitions())

    def start_law(self, name: str, value: Any) -> np.ndarray:
        """A user's start as a vector of probabilities."""
        start = self.chain.read_start(name, value)
        n = self.transitions().shape[0]
        if start.array is None:
            return self._random_law(name, n)
        if start.kind == "law":
            return start.array
        return np.bincount(self.indices(start.array), minlength=n).astype(float)

    def _random_law(self, name: str, n: int) -> np.ndarray:
        return np.full(n, 1 / n)

    def _start_or_worst(self, x0: Any) -> np.ndarray | None:
        """The start's law, or None for the worst start."""
        if x0 is not None:
            return self.start_law("x0", x0)
        if self.is_implicit:
            self.states(MAX_DENSE)  # refuses more
        return None

    def law(self, t: int, x0: Any) -> np.ndarray:
        start = self.start_law("x0", x0)
        P = self.transitions()
        if _should_square(P, [t], 1):
            return powers.law(P, start, t)
        return stepping.walk([P], start, [t], np.copy)[0]

    def distances(self, times: list[int], x0: Any) -> ArrayLike:
        """The distance to stationarity at each of the ascending `times`."""
        start = self._start_or_worst(x0)
        P = self.transitions()
        n_starts = P.shape[0] if start is None else 1
        method = powers if _should_square(P, times, n_starts) else stepping
        return method.distances(P, self.law_and_error()[0], start, times)

    def problem(self, start: np.ndarray | None, max_work: float = math.inf) -> Problem:
        """Set up the search for a mixing time, unless a single step would exceed `max_work`."""
        P = self.transitions()
        n = P.shape[0]
        if isinstance(self.chain, FiniteChain):  # it may word its own refusal
            self.chain.require_convergence()
        else:
            ergodicity.require_convergent(P, self.labels)
        stepping.require_affordable(P, 1, n if start is None else 1, max_work)
        # The relative error of exp(x) is |x| times that of x, and the least entry bounds |x|.
        roundings = self.chain.state_size + self.updates * (8 - 2 * float(np.log(P.data.min())))
        return Problem(P, ROUNDOFF * roundings, *self.law_and_error(), start)

    def mixing_time(self, eps: float, x0: Any) -> Crossing:
        start = self._start_or_worst(x0)
        n = self.transitions().shape[0]
        n_starts = n if start is None else 1
        # Measuring the distance after every step triples the cost of a single start.
        work = stepping.max_work(n_starts) / (1 if start is None else 3)
        squarings = powers.max_squarings(n)
        if self.is_implicit:
            work /= 4
            squarings = squarings if squarings == powers.MAX_SQUARINGS else 0
        problem = self.problem(start, math.inf if squarings else work)
        if squarings:
            # The time is not known yet, so steps compete with the first few dense products.
            dense = (8 if start is None else 1) * n**3
            with contextlib.suppress(TooLargeError):
                return stepping.mixing_time(problem, eps, _stepping_work(dense, work))
            with contextlib.suppress(TooLargeError):
                return modes.mixing_time(problem, eps)
            if not stepping.is_seen_unmixed(problem, eps, 1 << squarings):
                return powers.mixing_time(problem, eps)
            if start is None:
                raise too_large(f"the {n:,} states need more than {1 << squarings:,} steps")
        return stepping.mixing_time(problem, eps, work)

    def state(self, index: int) -> np.ndarray:
        """The state with this index, as kernels hold it."""
        return self.states()[index]

    def is_irreducible(self) -> bool:
        return ergodicity.is_irreducible(self.transitions())

    def period(self) -> int:
        return ergodicity.period(self.transitions())

    def is_reversible(self) -> bool:
        P = self.transitions()
        closed = ergodicity.recurrent_states(P)
        if detailed_balance(P[closed][:, closed]):
            return True
        if P.data.min() < np.finfo(float).tiny:
            raise too_large("some probabilities underflow, so their flows cannot be compared")
        return False

    def spectral_gap(self) -> float:
        P = self.transitions()
        if len(ergodicity.closed_classes(P)) > 1 or self.period() > 1:
            return 0.0
        return spectrum.gap(P, lambda: self.law_and_error()[0])

    def unequal_pairs(self) -> np.ndarray:
        """Which pairs of states have x != y."""
        n = len(self.states(math.isqrt(pairs.MAX_ENTRIES)))
        return ~np.eye(n, dtype=bool).ravel()

    def until_meeting(self, coupling: str, x0: Any, y0: Any) -> pairs.PairChain:
        """Two coupled copies, followed until they meet. Without `y0`, the second is stationary."""
        apart = self.unequal_pairs()
        stages = self._pair_stages(coupling)
        stages[0] = stages[0].multiply(apart[:, None]).tocsr()  # a pair that has met is dropped
        partner = self.law_and_error()[0] if y0 is None else self.start_law("y0", y0)
        start = np.outer(self.start_law("x0", x0), partner)
        return pairs.PairChain(stages, start.ravel(), apart)


class MatrixModel(Model):
    """A `FiniteChain`, which holds its matrix."""

    max_states = MAX_INDEX

    def _list_states(self, limit: int) -> np.ndarray:
        return np.arange(self.chain.n_states)[:, None]

    def indices(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, 0]

    def transitions(self) -> Sparse:
        return self.chain.P

    def law_and_error(self) -> tuple[np.ndarray, float]:
        return self.chain.law_and_error()

    def as_finite(self) -> FiniteChain:
        return self.chain

    def is_reversible(self) -> bool:
        return self.chain.balance() is not None or super().is_reversible()

    def _pair_stages(self, coupling: str) -> list[Sparse]:
        return [pairs.coupled_rows(coupling, self.chain.P, self.chain.P)]


def _stepping_work(dense: float, max_work: float) -> float:
    """The rule for stepping or squaring: step for no longer than `dense` multiplications take."""
    return min(dense / _DENSE_ADVANTAGE, max_work)


def _should_square(P: Sparse, times: list[int], n_starts: int) -> bool:
    """Whether squaring beats stepping to the ascending `times`. Refuse if both cost too much."""
    gaps = np.diff(times, prepend=0).tolist()
    rows = sum(gap.bit_count() for gap in gaps) * max(n_starts, 10)
    dense = powers.multiplications(P.shape[0], max(gaps), rows)
    sparse = times[-1] * stepping.cost(P, n_starts)
    max_work = stepping.max_work(n_starts)
    if dense <= powers.WORK and sparse > _stepping_work(dense, max_work):
        return True
    stepping.require_affordable(P, times[-1], n_starts, max_work)
    return False
