"""The exact joint law of two coupled copies. The pair (x, y) of n states has index x n + y."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from engine.chains.base import Chain
from engine.chains.finite import FiniteChain
from engine.chains.hypercube import Hypercube
from engine.chains.starts import RANDOM
from engine.distributions import maximal_joint
from engine.exact import stepping
from engine.exact.distance import at_times
from engine.exact.enumeration import (
    from_moves,
    require_chain,
    site_moves,
    solved,
    start_law,
    states,
)
from engine.exact.limits import too_large
from engine.support.progress import Progress, shown_as

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Moves = tuple[np.ndarray, np.ndarray]  # targets and chances, a row for each state

_MAX_STATES = 1_000
_MAX_MOVES = 20_000_000  # of all pairs together


def meeting_tail(
    chain: Chain, t: ArrayLike, x0: Any, y0: Any = None, *, coupling: str | None = None
) -> Any:
    """Return P(T > t) for the meeting time T that `engine.meeting_times` simulates.

    Parameters
    ----------
    chain : Chain
        A hypercube, or a chain of a few hundred states: all pairs of states are listed.
    t : int or array
    x0, y0 : states
        Starts that are laws are drawn independently. Without `y0`, the partner is stationary.
    coupling : str, optional
        One of `chain.couplings`.

    Examples
    --------
    >>> meeting_tail(Hypercube(2), [1, 2, 3], x0=[0, 0], y0=[1, 1]).tolist()
    [1.0, 0.5, 0.25]
    """
    name = require_chain(chain).choose_coupling(coupling)
    if isinstance(chain, Hypercube):
        step, start = _cube_distances(chain, x0, RANDOM if y0 is None else y0)
        return _chance(np.arange(len(start)) > 0, [step], start, t)
    n = len(states(chain, _MAX_STATES))
    partner = solved(chain)[0] if y0 is None else start_law(chain, "y0", y0)
    start, apart = np.outer(start_law(chain, "x0", x0), partner), ~np.eye(n, dtype=bool).ravel()
    if isinstance(chain, FiniteChain):
        stages = [_finite_step(chain, chain, name)]
    else:
        stages = _site_stages(chain, name)
    stages[0] = stages[0].multiply(apart[:, None]).tocsr()  # a pair that has met is dropped
    return _chance(apart, stages, start.ravel(), t)


def disagreement(
    chain: FiniteChain,
    other: FiniteChain,
    t: ArrayLike,
    x0: Any,
    y0: Any = None,
    *,
    coupling: str | None = None,
) -> Any:
    """Return P(X_t != Y_t), where X follows `chain` and Y follows `other` on the same states.

    It bounds the distance between the laws of X_t and Y_t. Different chains part again after they
    meet, so a meeting time would bound nothing.

    Parameters
    ----------
    chain, other : FiniteChain
    t : int or array
    x0, y0 : states or vectors of probabilities
        Without `y0`, both copies start in the same state.
    coupling : {"maximal", "independent", "monotone"}
        How the two rows are coupled at each step.

    Examples
    --------
    >>> fair, bent = FiniteChain([[0.5, 0.5]] * 2), FiniteChain([[0.25, 0.75]] * 2)
    >>> disagreement(fair, bent, [0, 1, 9], x0=0).tolist()
    [0.0, 0.25, 0.25]
    """
    if not (isinstance(chain, FiniteChain) and isinstance(other, FiniteChain)):
        raise ValueError("chain and other must be FiniteChains: convert them with exact.matrix")
    if (chain.n_states, chain.labels) != (other.n_states, other.labels):
        raise ValueError(
            f"{chain!r} and {other!r} have different states: give both the same labels in order"
        )
    apart = ~np.eye(len(states(chain, _MAX_STATES)), dtype=bool).ravel()
    first = start_law(chain, "x0", x0)
    start = np.diag(first) if y0 is None else np.outer(first, start_law(other, "y0", y0))
    return _chance(
        apart, [_finite_step(chain, other, chain.choose_coupling(coupling))], start.ravel(), t
    )


def _chance(event: np.ndarray, stages: list[csr_array], start: np.ndarray, t: ArrayLike) -> Any:
    def curve(times: list[int]) -> list[float]:
        if times[-1] * sum(map(stepping.cost, stages)) > stepping.WORK:
            raise too_large(f"{times[-1]:,} steps on {len(start):,} pairs take too long")
        return stepping.walk(stages, start, times, lambda law: law[event].sum())

    return at_times(t, curve)


def _cube_distances(chain: Hypercube, x0: Any, y0: Any) -> tuple[csr_array, np.ndarray]:
    """The chain of the Hamming distance between the copies, and its first law."""
    from scipy.stats import binom

    n, x, y = chain.n, chain.read_start("x0", x0).array, chain.read_start("y0", y0).array
    if n > _MAX_STATES**2:
        raise too_large(f"the dimension {n:,} is above {_MAX_STATES**2:,}")
    k = np.arange(n + 1)
    start = binom.pmf(k, n, 0.5) if x is None or y is None else 1.0 * (k == (x != y).sum())
    drop, chance = (1, k / n) if chain.walk == "lazy" else (2, (k + (k == 1)) / (n + 1))
    targets = np.column_stack([k, np.maximum(k - drop, 0)])
    return from_moves(targets, np.column_stack([1 - chance, chance])), start


def _finite_step(chain: FiniteChain, other: FiniteChain, name: str) -> csr_array:
    first, second = _padded_rows(chain.P), _padded_rows(other.P)
    _require_few(first[0].size * second[0].size)
    x, y = np.divmod(np.arange(chain.n_states**2), chain.n_states)
    first, second = (first[0][x], first[1][x]), (second[0][y], second[1][y])
    return _coupled(name, first, second, np.arange(chain.n_states))


def _padded_rows(P: csr_array) -> Moves:
    counts = np.diff(P.indptr)
    used = np.arange(counts.max()) < counts[:, None]
    targets, chances = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    targets[used], chances[used] = P.indices, P.data
    return targets, chances


@shown_as("listing joint moves")
def _site_stages(chain: Any, name: str) -> list[csr_array]:
    """The matrices on pairs that make one step when they are applied in order."""
    if name not in ("identity", "maximal", "swap"):
        raise too_large(f"the joint law of coupling={name!r} is not known")
    rows, stages = states(chain), []
    x, y = np.divmod(np.arange(len(rows) ** 2), len(rows))
    for v, (targets, chances) in enumerate(site_moves(chain)):
        _require_few(targets.size**2, chain.state_size // 4 + 1)
        order = np.arange(targets.shape[1])
        if name == "swap":
            order = _partners(chain, rows, v)
        second = targets[y[:, None], order], chances[y[:, None], order]
        stages.append(_coupled(name, (targets[x], chances[x]), second, rows[:, v]))
    return [sum(stages[1:], stages[0]) / len(stages)] if chain.scan == "random" else stages


def _partners(chain: Any, rows: np.ndarray, v: int) -> np.ndarray:
    partners = []
    with Progress(None, "pairing moves", len(rows)) as bar:
        for x in rows:
            partners += [chain.partners(x, y, v) for y in rows]
            bar.update(1)
    return np.array(partners)


def _coupled(name: str, first: Moves, second: Moves, values: np.ndarray) -> csr_array:
    """Couple the moves of each pair. "maximal" tries to give both copies one of `values`."""
    (x, mu), (y, nu) = first, second
    if name == "independent":
        joint = mu[:, :, None] * nu[:, None, :]
    elif name == "maximal":
        joint = maximal_joint(mu, nu, values[x][:, :, None] == values[y][:, None, :])
    else:  # one shared uniform: two moves coincide where their intervals overlap
        a, b = (np.cumsum(np.pad(law, ((0, 0), (1, 0))), axis=1) for law in (mu, nu))
        joint = np.minimum(a[:, 1:, None], b[:, None, 1:])
        joint -= np.maximum(a[:, :-1, None], b[:, None, :-1])
    return from_moves(x[:, :, None] * len(values) + y[:, None, :], joint)


def _require_few(moves: int, times: int = 1) -> None:
    if moves * times > _MAX_MOVES:
        raise too_large(f"the pairs of states have {moves * times:,} joint moves")
