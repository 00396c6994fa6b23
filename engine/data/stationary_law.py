"""The stationary law of a transition matrix, with a proven bound on its error.

The methods read only the rates between different states, so rows need not sum to exactly 1.
"""

from typing import Any

import numpy as np
from scipy import sparse

from engine.data.balance import detailed_balance
from engine.data.ergodicity import recurrent_states
from engine.data.matrices import MAX_DENSE, ROUNDOFF, TINY, Sparse
from engine.support.errors import TooLargeError
from engine.support.progress import shown_as

_MAX_ERROR = 1e-10  # in L1, for an iterated law
_SMALL = 1_500  # states: below this, sparse elimination saves nothing
_BALANCED = 1e-13  # flows that agree this well differ only by rounding
_BLOCK = 64
_FILL = 2_000_000  # rates at which sparse elimination gives up
_SOLVER_WORK = 1_000_000_000  # multiplications in one linear solve
_RESTART = 20
_OVERHEAD = 300_000  # of an iteration in Python, in multiplications


@shown_as("stationary law")
def law_and_error(P: Sparse) -> tuple[np.ndarray, float]:
    """Return the law pi = pi P of a chain with one closed class, and a bound on its L1 error.

    A large reversible chain has its law from detailed balance. Otherwise the elimination of
    Grassmann, Taksar and Heyman (GTH) is used. It never subtracts, so it is accurate however weakly
    the chain is connected. Where it would fill in, an iterated law is returned if its L1 error is
    proven to be at most 1e-10. Transient states get 0.

    Raises
    ------
    ValueError
        If there are several closed classes.
    TooLargeError
        If no method succeeds.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> law_and_error(csr_array([[1 - 1e-12, 1e-12], [3e-12, 1 - 3e-12]]))[0]
    array([0.75, 0.25])
    """
    states = recurrent_states(P)
    rates = off_diagonal(P if len(states) == P.shape[0] else P[states][:, states])
    # Each method checks its result.
    with np.errstate(all="ignore"):
        found = _by_balance(rates) or _by_elimination(rates) or _by_iteration(rates)
    if found is None:
        raise TooLargeError(
            f"the stationary law of {len(states):,} states cannot be verified: the chain mixes "
            "too slowly to iterate, and elimination fills in or underflows; merge states, or "
            "bound the distance with engine.meeting_times"
        )
    law = np.zeros(P.shape[0])
    law[states] = found[0]
    # Scaling a row of P to a sum of exactly 1 scales that state's weight.
    return law, found[1] + 6 * ROUNDOFF * float(np.diff(P.indptr).max())


def off_diagonal(P: Sparse) -> Sparse:
    """Return the probabilities of moving to another state."""
    rates = P.copy()
    rates.data[rates.indices == np.repeat(np.arange(P.shape[0]), np.diff(P.indptr))] = 0
    rates.eliminate_zeros()
    return rates


def _by_balance(rates: Sparse) -> tuple[np.ndarray, float] | None:
    """Detailed balance, where elimination would be slow."""
    balance = detailed_balance(rates) if rates.shape[0] > _SMALL else None
    if balance is None or balance.imbalance > _BALANCED:
        return None
    return balance.law, balance.error


def _by_elimination(rates: Sparse) -> tuple[np.ndarray, float] | None:
    """GTH: remove independent sets of states while the matrix is sparse, then the rest densely.

    The weights are computed twice, in two columns. The second adds `TINY` to each inflow, so the
    two agree unless underflow mattered. By the Markov chain tree theorem, a relative error s in the
    rates out of one state gives each probability one of at most 2 s, so roundings are counted.
    """
    rounds = []
    roundings = 0
    while rates.shape[0] > _SMALL and (removed := _cheap_states(rates)) is not None:
        exits = rates[removed]
        kept = rates[~removed]
        totals = exits.sum(axis=1)
        entries = kept[:, removed]
        exits.data /= np.repeat(totals, np.diff(exits.indptr))
        rounds.append((removed, entries, totals))
        rates = off_diagonal(kept[:, ~removed] + entries @ exits[:, ~removed])
        roundings += entries.nnz * (int(np.diff(exits.indptr).max()) + 6) + len(removed)
    if rates.shape[0] > MAX_DENSE:
        return None
    order = np.argsort(-rates.sum(axis=1), kind="stable") if rounds else slice(None)
    weights = np.empty((rates.shape[0], 2))
    dense = np.ascontiguousarray(rates.toarray()[order][:, order])
    weights[order] = _dense_weights(dense)
    updated_rows = int(np.count_nonzero(np.tril(dense, -1))) + len(dense)
    roundings += min(len(dense) + 4, _BLOCK) * updated_rows
    for removed, entries, totals in reversed(rounds):
        known = weights / weights[:, 0].sum()
        weights = np.empty((len(removed), 2))
        weights[~removed] = known
        weights[removed] = (entries.T @ known + [0, TINY]) / totals[:, None]
    law, other = (weights / weights[:, 0].sum()).T
    lost = float(np.abs(law - other).sum())
    return (law, lost + 2 * ROUNDOFF * float(roundings)) if lost < 1e-13 else None


def _cheap_states(rates: Sparse) -> np.ndarray | None:
    """A mask of non-adjacent states, each of which causes less fill-in than its neighbors."""
    n = rates.shape[0]
    if rates.nnz > _FILL:
        return None
    sources, targets = rates.tocoo().coords
    fill = np.bincount(sources, minlength=n) * np.bincount(targets, minlength=n)
    rank = fill + np.random.default_rng(0).random(n)
    rank[rates.sum(axis=1) < TINY**0.5] = np.inf
    removed = np.isfinite(rank)
    # Of two neighbors, the costlier stays; and some state always stays.
    removed[np.where(rank[sources] > rank[targets], sources, targets)] = False
    removed[removed.argmin()] = False
    return removed if removed.sum() > n / 50 and fill[removed].sum() <= _FILL else None


def _dense_weights(A: np.ndarray) -> np.ndarray:
    """Eliminate all states but the last, in place, and find their weights by back substitution."""
    n = len(A)
    totals = np.empty(n - 1)
    for low in range(0, n - 1, _BLOCK):
        high = min(low + _BLOCK, n - 1)
        b = high - low
        block = slice(low, high)
        rest = slice(high, n)
        # The identities beside the block turn into the inverses of its triangular factors.
        W = np.zeros((2 * b, 2 * b + 1))
        W[:b, :b] = A[block, block]
        W[:b, b] = A[block, rest].sum(axis=1)
        W[:b, b + 1 :] = W[b:, :b] = np.eye(b)
        for k in range(b):
            ahead = slice(k + 1, b + k + 2)
            row = W[k, ahead]
            totals[low + k] = row[: b - k].sum()
            row /= totals[low + k]
            W[ahead, ahead] += W[ahead, k, None] * row
        A[block, block] = W[:b, :b]
        A[rest, block] = A[rest, block] @ W[b:, :b]
        A[rest, rest] += A[rest, block] @ (W[:b, b + 1 :] @ A[block, rest])
    weights = np.ones((n, 2))
    lost = np.array([0, TINY])
    for k in reversed(range(n - 1)):
        weights[k] = (A[k + 1 :, k] @ weights[k + 1 :] + lost) / totals[k]
        if weights[k, 0] > 1:
            weights[k:] /= weights[k, 0]
    return weights


def _by_iteration(rates: Sparse) -> tuple[np.ndarray, float] | None:
    """Solve the balance equations with GMRES, and bound the error through hitting times.

    If a law's net flow into x is r(x), and h(x) bounds the mean time from x to a fixed state, its
    L1 error is at most 2 sum |r(x)| h(x). Any h >= 0 that falls by 1 a step on average is a bound.
    """
    n = rates.shape[0]
    exits = rates.sum(axis=1)
    scale = 2.0 ** -np.ceil(np.log2(exits.max()))  # a power of 2 rounds no rate
    rates = rates * scale
    exits = exits * scale
    entries = rates.T.tocsr()
    cycles = _SOLVER_WORK // (rates.nnz + _RESTART * n + _OVERHEAD) // _RESTART + 1

    def solve(apply: Any, wanted: np.ndarray, rtol: float) -> tuple[np.ndarray, int]:
        operator = sparse.linalg.LinearOperator((n, n), apply, dtype=np.float64)
        return sparse.linalg.gmres(operator, wanted, rtol=rtol, restart=_RESTART, maxiter=cycles)

    # The bound multiplies residuals by hitting times of order n, so it needs more digits than one
    # float has. The law is therefore held as the sum `law + change` until the end.
    law = np.full(n, 1 / n)
    change = np.zeros(n)
    for _ in range(2):
        law = np.maximum(law + change, 0)
        law /= law.sum()
        flow, flow_error = _net_flow(law, rates)
        change, failed = solve(lambda v: v * exits - entries @ v + v.mean(), flow, 1e-10)
        if failed:
            return None

    # Mean hitting times of the likeliest state. `fall` bounds their mean decrease from below.
    target = law.argmax()
    wanted = np.ones(n)
    wanted[target] -= 1 / law[target]
    times, _ = solve(lambda v: v * exits - rates @ v + v.mean(), wanted, 0.1 * float(law[target]))
    times = np.maximum(times - times[target], 0)
    slack = 2 * ROUNDOFF * (np.diff(rates.indptr) + np.diff(entries.indptr) + 4)
    before, after = times * exits, rates @ times
    fall = np.delete(before - after - slack * (before + after), target).min()
    sizes = np.abs(flow) + entries @ np.abs(change) + np.abs(change) * exits
    residual = np.abs(flow + entries @ change - change * exits) + slack * (sizes + flow_error)
    error = float(2 * (residual @ times) / fall + 64 * ROUNDOFF)
    law = np.maximum(law + change, 0)
    return (law / law.sum(), error) if fall > 0 and error <= _MAX_ERROR else None


def _net_flow(law: np.ndarray, rates: Sparse) -> tuple[np.ndarray, np.ndarray]:
    """The flow into each state less the flow out, and the size of the terms that were rounded.

    All flows together are at most 1, so their parts on a grid of 2^-50 add up without rounding.
    """
    n = len(law)
    sources, targets = rates.tocoo().coords
    (a, a_rest), (b, b_rest) = _halves(law[sources]), _halves(rates.data)
    flows = law[sources] * rates.data
    lost = ((a * b - flows) + a * b_rest + a_rest * b) + a_rest * b_rest  # exactly (Dekker)
    coarse = np.rint(flows * 2.0**50) / 2.0**50
    fine = (flows - coarse) + lost
    net = [np.bincount(targets, part, n) - np.bincount(sources, part, n) for part in (coarse, fine)]
    rounded = np.bincount(targets, np.abs(fine), n) + np.bincount(sources, np.abs(fine), n)
    return net[0] + net[1], rounded


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two parts of 26 bits each, whose products are exact (Veltkamp)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
