"""The spectral gap of a matrix with one closed class, to about six digits or not at all.

The eigenvalues of a matrix are those of its communicating classes, so each class is taken alone.
They are found as eigenvalues of I - P, whose diagonal is the probability of moving:
1 - P(x, x) and 1 - lambda would both cancel.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from engine.data.balance import detailed_balance
from engine.data.ergodicity import recurrent_states
from engine.data.matrices import MAX_SPECTRAL, ROUNDOFF, Sparse
from engine.data.stationary_law import off_diagonal
from engine.exact.blocks import accuracy_of
from engine.exact.lanczos import Lanczos
from engine.exact.rounding import interruptibly
from engine.runtime.budget import PILOT_WORK
from engine.support.errors import too_large

_NOISE = 32 * ROUNDOFF  # the backward error of an eigensolver, on a matrix of norm 1
_TOLERANCE = 1e-6  # the largest relative error of a gap that is returned
_MAX_REFINED = 50_000_000  # transitions times the eigenvectors that are refined


def gap(P: Sparse, stationary: Callable[[], np.ndarray]) -> float:
    """Return 1 - max |lambda| over the eigenvalues after the first."""
    component = sparse.csgraph.connected_components(P, connection="strong")[1]
    sizes = np.bincount(component)
    closed_class = component[recurrent_states(P)[0]]
    moving = off_diagonal(P).sum(axis=1)
    alone = (sizes[component] == 1) & (component != closed_class)
    found = [(moving[alone].min(initial=1.0), 0.0)]  # gaps, and their errors
    for c in np.flatnonzero(sizes > 1):
        inside = component == c
        rows = P[inside]
        block = rows[:, inside]
        leaving = rows[:, ~inside].sum(axis=1)
        closed = bool(c == closed_class)
        if block.shape[0] > MAX_SPECTRAL:
            found.append(_by_lanczos(block, closed))
        elif detailed_balance(block):
            found.append(_symmetric(block, leaving, closed))
        else:
            weights = stationary()[inside] if closed else None
            found.append(_general(block, moving[inside], weights))
    least = min(value for value, _ in found)
    if not min(value - error for value, error in found) > max(least * (1 - _TOLERANCE), 1e-290):
        raise too_large(f"rounding could change the spectral gap ({least:.2g} as computed)")
    return float(least)


def _symmetric(block: Sparse, leaving: np.ndarray, closed: bool) -> tuple[float, float]:
    """A balanced class is similar to a symmetric matrix, whose eigenvalues are well conditioned."""
    rates = off_diagonal(block).sorted_indices()
    sources, targets = rates.tocoo().coords
    forth, back = np.sqrt(rates.data), np.sqrt(rates.T.tocsr().data)
    generator = np.diag(rates.sum(axis=1) + leaving)
    generator[sources, targets] = -forth * back
    values = interruptibly(np.linalg.eigvalsh, generator)
    norm = values[-1]
    found = []
    # Take the eigenvalues nearest 1, then -1. `own` is the diagonal term of the Dirichlet form.
    for sign, ends, skipped, own in (
        (1, values, int(closed), leaving),
        (-1, 2 - values[::-1], 0, leaving + 2 * block.diagonal()),
    ):
        near = np.count_nonzero(ends < 1e-6 * norm)
        if ends[skipped] * _TOLERANCE > 2 * _NOISE * norm or near * rates.nnz > _MAX_REFINED:
            found.append((ends[skipped], _NOISE * norm))
            continue
        # The Dirichlet form is a sum of squares, so on the slow eigenvectors it keeps its digits.
        V = interruptibly(np.linalg.eigh, generator)[1][:, ::sign][:, :near]
        slopes = forth[:, None] * V[sources] - sign * back[:, None] * V[targets]
        refined = np.linalg.eigvalsh(slopes.T @ slopes / 2 + (V.T * own) @ V)
        separation = (ends[near] if near < len(ends) else np.inf) - refined[skipped]
        error = _NOISE * refined[-1] + (_NOISE * norm) ** 2 / separation
        found.append((refined[skipped], error))
    return min(found)


def _general(block: Sparse, moving: np.ndarray, pi: np.ndarray | None) -> tuple[float, float]:
    """The gap of any class, and how far random changes larger than rounding move it.

    `pi` is the law of a closed class, whose eigenvalue 1 is left out.
    """
    generator = np.diag(moving) - off_diagonal(block).toarray()
    if pi is not None and pi.min() > 0:  # undo a drift, which makes eigenvalues sensitive
        generator *= np.sqrt(pi)[:, None] / np.sqrt(pi)
    size = _NOISE * np.abs(generator).max()
    rng = np.random.default_rng(0)
    gaps = []
    for scale in 0, size, size:
        perturbed = generator + scale * rng.normal(size=generator.shape)
        values = interruptibly(np.linalg.eigvals, perturbed)
        if pi is not None:
            values = np.delete(values, np.abs(values).argmin())
        # This is 1 - |lambda| for lambda = 1 - values, written so that nothing cancels.
        gaps.append(((2 * values.real - np.abs(values) ** 2) / (1 + np.abs(1 - values))).min())
    return gaps[0], max(np.ptp(gaps), size) / 4


def _by_lanczos(block: Sparse, closed: bool) -> tuple[float, float]:
    """Lanczos iteration on a large balanced class. A closed one has its top eigenvector removed."""
    n = block.shape[0]
    if (balance := detailed_balance(block)) is None:
        raise too_large(
            f"a class of {n:,} states, which is over {MAX_SPECTRAL:,}, is not reversible"
        )
    lanczos = Lanczos(block, balance.law * closed, accuracy_of(block, balance), seed=0)
    if (modulus := lanczos.exact(max_steps=int(PILOT_WORK / (block.nnz + n)))) is None:
        raise too_large(f"the second eigenvalue of {n:,} states was not isolated")
    return 1 - modulus, 0.0
