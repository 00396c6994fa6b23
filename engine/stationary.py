"""The stationary law of a transition matrix: by elimination, or with a proven error bound.

Both methods read only the rates between different states, so rows need not sum to exactly 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from engine import structure
from engine.errors import TooLargeError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ERROR = 1e-10  # in L1, for an iterated law
_SMALL = 1_500  # states: below this, sparse elimination saves nothing
_DENSE = 5_000  # states that dense elimination takes
_BLOCK = 64
_FILL = 2_000_000  # rates at which sparse elimination gives up
_UNDERFLOW = 1e-300  # a rate this small may have been lost
_SOLVER_WORK = 1_000_000_000  # multiplications in one linear solve
_RESTART = 20
_OVERHEAD = 300_000  # of an iteration in Python, in multiplications


def stationary_law(P: csr_array) -> np.ndarray:
    """Return the law pi with pi P = pi, for a chain with one closed class.

    The elimination of Grassmann, Taksar and Heyman (GTH) never subtracts, so it is accurate
    however weakly the chain is connected. Where it would fill in, an iterated law is returned if
    its L1 error is proven to be at most 1e-10. Transient states get 0.

    Raises
    ------
    ValueError
        If there are several closed classes.
    TooLargeError
        If neither method succeeds.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> stationary_law(csr_array([[1 - 1e-12, 1e-12], [3e-12, 1 - 3e-12]]))
    array([0.75, 0.25])
    """
    return law_and_error(P)[0]


def law_and_error(P: csr_array) -> tuple[np.ndarray, float]:
    """Return the stationary law and a bound on its L1 error, which is 0 for elimination."""
    states = recurrent_states(P)
    rates = _off_diagonal(P if len(states) == P.shape[0] else P[states][:, states])
    with np.errstate(all="ignore"):  # both methods check their result
        weights = _by_elimination(rates)
        weights, error = _by_iteration(rates) if weights is None else (weights, 0.0)
    if not error <= MAX_ERROR:
        raise TooLargeError(
            f"the stationary law of {len(states):,} states cannot be verified: the chain mixes "
            "too slowly to iterate, and elimination fills in or underflows; merge states, or "
            "bound the distance with engine.meeting_times"
        )
    law = np.zeros(P.shape[0])
    law[states] = weights
    return law, error


def recurrent_states(P: csr_array) -> np.ndarray:
    """Return the states of the closed class, or raise a ValueError if there are several."""
    if P.nnz == P.shape[0] ** 2:
        return np.arange(P.shape[0])
    classes = structure.closed_classes(P)
    if len(classes) > 1:
        structure.require_convergent(P)
    return classes[0]


def _off_diagonal(P: csr_array) -> csr_array:
    rates = P.copy()
    rates.data[rates.indices == np.repeat(np.arange(P.shape[0]), np.diff(P.indptr))] = 0
    rates.eliminate_zeros()
    return rates


def _by_elimination(rates: csr_array) -> np.ndarray | None:
    """GTH: rounds of unconnected states while the matrix stays sparse, then the dense rest.

    Weights have two columns. The second supposes that every rate lost `_UNDERFLOW`, and must agree.
    """
    rounds = []
    while rates.shape[0] > _SMALL and (gone := _cheap_states(rates)) is not None:
        exits, kept = rates[gone], rates[~gone]
        totals, entries = exits.sum(axis=1), kept[:, gone]
        exits.data /= np.repeat(totals, np.diff(exits.indptr))
        rounds.append((gone, entries, totals))
        rates = _off_diagonal(kept[:, ~gone] + entries @ exits[:, ~gone])
    if rates.shape[0] > _DENSE:
        return None
    order = np.argsort(-rates.sum(axis=1), kind="stable") if rounds else slice(None)
    weights = np.empty((rates.shape[0], 2))
    weights[order] = _dense_weights(np.ascontiguousarray(rates.toarray()[order][:, order]))
    for gone, entries, totals in reversed(rounds):
        known, weights = weights / weights[:, 0].sum(), np.empty((len(gone), 2))
        weights[~gone] = known
        weights[gone] = (entries.T @ known + [0, _UNDERFLOW]) / totals[:, None]
    law, other = (weights / weights[:, 0].sum()).T
    return law if np.abs(law - other).sum() < 1e-13 else None


def _cheap_states(rates: csr_array) -> np.ndarray | None:
    """A mask of unconnected states that add fewer rates than their neighbors would."""
    n = rates.shape[0]
    if rates.nnz > _FILL:
        return None
    sources, targets = rates.tocoo().coords
    fill = np.bincount(sources, minlength=n) * np.bincount(targets, minlength=n)
    rank = fill + np.random.default_rng(0).random(n)
    rank[rates.sum(axis=1) < _UNDERFLOW**0.5] = np.inf
    gone = np.isfinite(rank)
    gone[np.where(rank[sources] > rank[targets], sources, targets)] = False
    gone[gone.argmin()] = False
    return gone if gone.sum() > n / 50 and fill[gone].sum() <= _FILL else None


def _dense_weights(A: np.ndarray) -> np.ndarray:
    """Eliminate all states but the last, in place, and weigh them in reverse order."""
    n = len(A)
    totals = np.empty(n - 1)
    for low in range(0, n - 1, _BLOCK):
        high = min(low + _BLOCK, n - 1)
        b, block, rest = high - low, slice(low, high), slice(high, n)
        # The identities beside the block turn into the inverses of its triangular factors.
        W = np.zeros((2 * b, 2 * b + 1))
        W[:b, :b], W[:b, b] = A[block, block], A[block, rest].sum(axis=1)
        W[:b, b + 1 :] = W[b:, :b] = np.eye(b)
        for k in range(b):
            totals[low + k] = W[k, k + 1 : b + 1].sum()
            ahead = slice(k + 1, b + k + 2)
            W[k, ahead] /= totals[low + k]
            W[ahead, ahead] += W[ahead, k, None] * W[k, ahead]
        A[block, block] = W[:b, :b]
        A[rest, block] = A[rest, block] @ W[b:, :b]
        A[rest, rest] += A[rest, block] @ (W[:b, b + 1 :] @ A[block, rest])
    weights = np.ones((n, 2))
    for k in reversed(range(n - 1)):
        weights[k] = (A[k + 1 :, k] @ weights[k + 1 :] + [0, _UNDERFLOW]) / totals[k]
        if weights[k, 0] > 1:
            weights[k:] /= weights[k, 0]
    return weights


def _by_iteration(rates: csr_array) -> tuple[np.ndarray, float]:
    """Solve the balance equations with GMRES, and bound the error through hitting times.

    If a law's net flow into x is r(x), and h(x) bounds the mean time from x to a fixed state, its
    L1 error is at most 2 sum |r(x)| h(x). Any h >= 0 that falls by 1 a step on average is a bound.
    """
    n = rates.shape[0]
    exits = rates.sum(axis=1)
    scale = 2.0 ** -np.ceil(np.log2(exits.max()))  # a power of 2 rounds no rate
    rates, exits = rates * scale, exits * scale
    wide = rates.astype(np.longdouble)  # the residual is multiplied by times of order n
    wide_exits, unit = wide @ np.ones(n, np.longdouble), np.finfo(np.longdouble).eps
    entries = rates.T.tocsr()
    cycles = _SOLVER_WORK // (rates.nnz + _RESTART * n + _OVERHEAD) // _RESTART + 1

    def solve(apply: Any, wanted: np.ndarray, rtol: float) -> tuple[np.ndarray, int]:
        from scipy.sparse.linalg import LinearOperator, gmres

        operator = LinearOperator((n, n), apply, dtype=np.float64)
        return gmres(operator, wanted.astype(float), rtol=rtol, restart=_RESTART, maxiter=cycles)

    law = np.full(n, 1 / np.longdouble(n))
    for _ in range(2):
        if np.abs(flow := law @ wide - law * wide_exits).sum() > 16 * unit:
            change, failed = solve(lambda v: v * exits - entries @ v + v.mean(), flow, 1e-10)
            if failed:
                return law, np.inf
            law = np.maximum(law + change, 0)
            law /= law.sum()

    home, wanted = law.argmax(), np.ones(n)
    wanted[home] -= 1 / law[home]
    times, _ = solve(lambda v: v * exits - rates @ v + v.mean(), wanted, 0.1 * float(law[home]))
    times = np.maximum(times - times[home], 0).astype(np.longdouble)
    slack = unit * (np.diff(rates.indptr) + np.diff(entries.indptr) + 4)
    before, after = times * wide_exits, wide @ times
    fall = np.delete(before - after - slack * (before + after), home).min()
    inflow, outflow = law @ wide, law * wide_exits
    residual = np.abs(inflow - outflow) + slack * (inflow + outflow)
    error = 2 * (residual @ times) / fall + np.finfo(float).eps if fall > 0 else np.inf
    return law.astype(float), float(error)
