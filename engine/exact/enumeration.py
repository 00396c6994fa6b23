"""Any small chain as a transition matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from engine.chains.base import Chain, remembered
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.data.stationary_law import law_and_error, recurrent_states
from engine.exact.limits import ROUNDOFF, too_large
from engine.support.progress import shown_as

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_STATES = 1 << 17
_MOVE_WORK = 200_000_000  # numbers in the states that all moves lead to
_MAX_TRANSITIONS = 20_000_000
_LEAST = 5e-324  # a chance that underflows is rounded up to this, so that its move stays possible


class Problem(NamedTuple):
    """What a search for a mixing time needs."""

    P: csr_array
    accuracy: float  # the share by which an entry of P may be off
    pi: np.ndarray
    pi_error: float  # in L1
    start: np.ndarray | None  # a law, or None for the worst state


def matrix(chain: Chain) -> FiniteChain:
    """Return a chain as a `FiniteChain`, whose labels are the chain's own states.

    Takes chains of up to 131,072 states, and fewer on a large graph. A `FiniteChain` is returned
    as it is. A chance too small for a float becomes 5e-324, not 0.

    Examples
    --------
    >>> square = matrix(Hypercube(2))
    >>> square.labels
    ((0, 0), (0, 1), (1, 0), (1, 1))
    >>> square.P.toarray()[0].tolist()
    [0.5, 0.25, 0.25, 0.0]
    """
    if isinstance(chain, FiniteChain):
        return chain
    return FiniteChain(transitions(chain), [chain.label(row) for row in states(chain)])


def stationary(chain: Chain) -> np.ndarray:
    """Return the law pi with pi P = pi, in the row order of `matrix(chain)`.

    The chain must have one closed class. A chain on a graph has its Gibbs weights; for a matrix,
    `engine.data.stationary_law.stationary_law` has the methods.

    Examples
    --------
    >>> stationary(FiniteChain([[0.9, 0.1], [0.3, 0.7]]))
    array([0.75, 0.25])
    """
    return solved(require_chain(chain))[0].copy()


def require_chain(chain: Any) -> Chain:
    if not isinstance(chain, Chain):
        raise ValueError(
            f"chain is of type {type(chain).__name__}: pass a chain, such as engine.FiniteChain(P)"
        )
    return chain


@remembered
def solved(chain: Chain) -> tuple[np.ndarray, float]:
    """The stationary law, and a bound on its L1 error."""
    P = transitions(chain)
    if not hasattr(chain, "log_weights"):
        return law_and_error(P)
    recurrent_states(P)  # refuses several closed classes
    logs = chain.log_weights(states(chain))
    weights = np.exp(logs - logs.max())
    return weights / weights.sum(), ROUNDOFF * (32 + 16 * float(np.abs(logs).max()))


def problem(chain: Chain, start: np.ndarray | None) -> Problem:
    P = transitions(chain)
    # An exponential multiplies a rounding by its exponent, and a sweep has one for each site.
    factors = chain.state_size if getattr(chain, "scan", None) == "systematic" else 1
    accuracy = ROUNDOFF * (chain.state_size + factors * (8 - 2 * float(np.log(P.data.min()))))
    return Problem(P, accuracy, *solved(chain), start)


def states(chain: Any, limit: int = MAX_STATES) -> np.ndarray:
    """All states as kernels hold them, one a row, unless there are more than `limit`."""
    memory = require_chain(chain).memory
    if states.__qualname__ in memory:
        found = memory[states.__qualname__]
    elif isinstance(chain, FiniteChain):
        found = np.arange(chain.n_states)[:, None]
    elif isinstance(chain, Hypercube):
        n = chain.n
        fits = n < limit.bit_length()
        found = np.indices((2,) * n, chain.state_dtype).reshape(n, -1).T if fits else None
    elif hasattr(chain, "list_states"):
        limit = min(limit, _MOVE_WORK // (2 * chain.state_size**2))
        found = chain.list_states(limit)
    else:
        raise too_large(f"the states of {chain!r} cannot be listed")
    if found is None or len(found) > limit:
        raise too_large(f"{chain!r} has too many states (the limit for this call is {limit:,})")
    return chain.remember(states.__qualname__, lambda: found)


def places(chain: Chain, rows: np.ndarray) -> np.ndarray:
    """The index of each of `rows` among the chain's states."""
    if isinstance(chain, FiniteChain):
        return rows[:, 0]
    weights, keys, order = _index(chain)
    return order[np.searchsorted(keys, rows.astype(np.uint64) @ weights)]


@remembered
def _index(chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hash weights that tell all states apart, the sorted hashes, and their states."""
    rng, rows = np.random.default_rng(0), states(chain).astype(np.uint64)
    while True:
        weights = rng.integers(1 << 64, size=chain.state_size, dtype=np.uint64)
        keys, order = np.unique(rows @ weights, return_index=True)
        if len(keys) == len(rows):
            return weights, keys, order


def start_law(chain: Chain, name: str, value: Any) -> np.ndarray:
    """A user's start as a vector of probabilities."""
    start, n = require_chain(chain).read_start(name, value), transitions(chain).shape[0]
    if start.array is None:
        if not isinstance(chain, FiniteChain | Hypercube):
            raise too_large(f"the law of {name}=engine.RANDOM is not known for {chain!r}")
        return np.full(n, 1 / n)
    if start.kind == "law":
        return start.array
    return np.bincount(places(chain, start.array), minlength=n).astype(float)


def site_moves(chain: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each site, where its moves lead and their chances, with a row for each state.

    Every target can be reached: a chain lists a move that is not allowed as staying put.
    """
    rows = states(chain)
    too_many = too_large(f"the {len(rows):,} states of {chain!r} have too many moves")
    if (
        len(chain.site_values) * rows.size * chain.state_size > _MOVE_WORK
    ):  # each value is a move at least
        raise too_many
    for v in range(chain.state_size):
        targets, chances = [], []
        for moved, chance in chain.moves(rows, v):
            targets.append(places(chain, moved))
            chances.append(np.broadcast_to(chance, len(rows)))
            if len(targets) * rows.size * chain.state_size > _MOVE_WORK:
                raise too_many
        yield np.stack(targets, axis=1), np.stack(chances, axis=1)


def from_moves(targets: np.ndarray, chances: np.ndarray) -> csr_array:
    """The matrix that sends i to targets[i, ...] with chances[i, ...]."""
    from scipy.sparse import csr_array

    where = np.nonzero(chances > 0)
    return csr_array((chances[where], (where[0], targets[where])), shape=(len(targets),) * 2)


def transitions(chain: Chain) -> csr_array:
    """The transition matrix of one step."""
    return chain.P if isinstance(chain, FiniteChain) else _enumerated(require_chain(chain))


@remembered
@shown_as("listing moves")
def _enumerated(chain: Any) -> csr_array:
    n = len(states(chain))
    if isinstance(chain, Hypercube):
        hold = 1 / 2 if chain.walk == "lazy" else 1 / (chain.n + 1)
        targets = np.arange(n)[:, None] ^ np.append(0, 1 << np.arange(chain.n))
        return from_moves(targets, np.tile([hold] + [(1 - hold) / chain.n] * chain.n, (n, 1)))
    updates = (from_moves(to, np.maximum(chances, _LEAST)) for to, chances in site_moves(chain))
    P = next(updates)
    if chain.scan == "random":
        P = sum(updates, P)
        P.data = np.maximum(P.data / chain.state_size, _LEAST)
        return P
    for update in updates:
        if min(np.diff(update.indptr)[P.indices].sum(), n * n) > _MAX_TRANSITIONS:
            raise too_large(f"a sweep over the {n:,} states of {chain!r} has too many outcomes")
        if P.data.min() * update.data.min() > 0:
            P = P @ update
        else:
            P = (P @ update).maximum((P.sign() @ update.sign()).sign() * _LEAST)
    P.sort_indices()
    return P
