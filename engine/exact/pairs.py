"""The exact joint law of two coupled copies. The pair (x, y) of n states has index x n + y."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from engine.data.matrices import Sparse
from engine.distributions import maximal_joint
from engine.exact import stepping
from engine.support.errors import too_large

MoveTable = tuple[np.ndarray, np.ndarray]  # targets and probabilities, a row for each state

MAX_ENTRIES = 20_000_000  # of a sparse matrix that is built: for pairs, or for a sweep


class PairChain(NamedTuple):
    """Two coupled copies as one chain."""

    stages: list[Sparse]  # a step applies them in order
    start: np.ndarray  # its law at time 0
    apart: np.ndarray  # the states in which the copies differ

    def disagreement(self, times: list[int]) -> list[float]:
        """The probability that the copies differ, at each of the ascending `times`."""
        if times[-1] * sum(map(stepping.cost, self.stages)) > stepping.WORK:
            raise too_large(f"{times[-1]:,} steps on {len(self.start):,} pairs take too long")
        return stepping.walk(self.stages, self.start, times, lambda law: law[self.apart].sum())


def from_moves(targets: np.ndarray, probabilities: np.ndarray) -> Sparse:
    """The matrix that sends i to targets[i, ...] with probabilities[i, ...]."""
    where = np.nonzero(probabilities > 0)
    n = len(targets)
    return sparse.csr_array((probabilities[where], (where[0], targets[where])), shape=(n, n))


def coupled_rows(law: str, P: Sparse, other: Sparse) -> Sparse:
    """The matrix on pairs in which x follows P and y follows `other`."""
    first, second = _padded_rows(P), _padded_rows(other)
    require_few(first[0].size * second[0].size)
    return coupled(law, first, second, np.arange(P.shape[0]))


def coupled(
    law: str,
    first: MoveTable,
    second: MoveTable,
    values: np.ndarray,
    order: np.ndarray | None = None,
) -> Sparse:
    """The matrix on pairs that joins the moves of two copies by a `law`, as in `Pairing`.

    "maximal" tries to move both to states with equal `values`. `order` has a row for each pair,
    which rearranges the second copy's moves.
    """
    n = len(values)
    x, y = np.divmod(np.arange(n * n), n)
    to_x, mu = (table[x] for table in first)
    to_y, nu = (table[y] if order is None else table[y[:, None], order] for table in second)
    if law == "independent":
        joint = mu[:, :, None] * nu[:, None, :]
    elif law == "maximal":
        joint = maximal_joint(mu, nu, values[to_x][:, :, None] == values[to_y][:, None, :])
    elif law == "race":
        joint = race_joint(mu, nu)
    else:  # "monotone": each move owns an interval of one uniform, and two coincide on the overlap
        a, b = (
            np.cumsum(np.pad(probabilities, ((0, 0), (1, 0))), axis=1) for probabilities in (mu, nu)
        )
        joint = np.minimum(a[:, 1:, None], b[:, None, 1:])
        joint -= np.maximum(a[:, :-1, None], b[:, None, :-1])
    return from_moves(to_x[:, :, None] * n + to_y[:, None, :], joint)


def exchanged(moves: MoveTable, order: np.ndarray) -> Sparse:
    """The matrix on pairs in which move k of x goes with the equally likely `order[x, y, k]`."""
    targets, probabilities = moves
    n = len(targets)
    joint = targets[:, None] * n + targets[np.arange(n)[:, None], order]
    return from_moves(joint.reshape(n * n, -1), np.repeat(probabilities, n, axis=0))


def race_joint(mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """The joint law of two draws by an exponential race, with a shared E_k for each outcome.

    Entry (row, i, j) is the probability that E_k / mu_k is least at i, and E_k / nu_k at j.
    Given t = E_j / E_i, each E_k must exceed E_i times the greater of mu_k / mu_i and
    t nu_k / nu_j. With S(t) the sum of those, t has the density 1 / S(t)**2 from mu_j / mu_i to
    nu_j / nu_i. Here t is written as an angle, so that zeros and tiny entries cannot overflow.
    """
    joint = np.zeros((*mu.shape, mu.shape[1]))
    angles = np.arctan2(mu, nu)
    order = np.argsort(angles, axis=1)
    # Outcomes are sorted by mu_k / nu_k. Past each, one more term of S is nu's and not mu's.
    p = np.take_along_axis(mu, order, axis=1)
    r = np.take_along_axis(nu, order, axis=1)
    size = np.hypot(p, r)
    sines = np.divide(p, size, out=np.zeros_like(p), where=size > 0)
    cosines = np.divide(r, size, out=np.ones_like(r), where=size > 0)
    sums = np.maximum(p[:, None] * cosines[..., None], r[:, None] * sines[..., None]).sum(axis=2)
    spans = sines[:, 1:] * cosines[:, :-1] - sines[:, :-1] * cosines[:, 1:]
    integrals = np.cumsum(np.pad(spans / (sums[:, 1:] * sums[:, :-1]), [(0, 0), (1, 0)]), axis=1)
    rows = np.arange(len(mu))
    for j, i in itertools.combinations(range(mu.shape[1]), 2):
        between = (integrals[:, i] - integrals[:, j]).clip(min=0)
        joint[rows, order[:, i], order[:, j]] = p[:, i] * r[:, j] * between
    joint[rows[:, None], order, order] = p * cosines / sums
    return joint


def require_few(moves: int) -> None:
    if moves > MAX_ENTRIES:
        raise too_large(f"the pairs of states have {moves:,} joint moves")


def _padded_rows(P: Sparse) -> MoveTable:
    counts = np.diff(P.indptr)
    used = np.arange(counts.max()) < counts[:, None]
    targets, probabilities = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    targets[used], probabilities[used] = P.indices, P.data
    return targets, probabilities
